"""Acceptance: the real hermes-agent is benchmarked, patched, rolled back and mined.

Its model is a stand-in on loopback, which uses the terminal only once its system prompt holds a certain rule.
So this shows that the parts fit, and measures no gain. Run it with `python -m benchmarks.agent.hermes`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cyclopts

from benchmarks.workspace import CACHE, write_results
from strop.behaviour.cases import Case, load_cases
from strop.behaviour.programs import HermesAgent
from strop.behaviour.runners import agent_runner
from strop.behaviour.sandbox import sandbox
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.stack import services
from tests.scripted_llm import Call, Say, ScriptedLLM

RELEASE = "hermes-agent==0.19.0"
CONSTANT = "OPENAI_MODEL_EXECUTION_GUIDANCE"
RULE = "Look at this machine before you answer a question about it"
CASES = {case.prompt: case for case in load_cases() if case.solution}


def main(environment: Path = CACHE / "hermes") -> None:
    """
    Args:
        environment: A virtual environment for Hermes, made if it is missing.
    """
    if not (environment / "bin" / "hermes").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "--quiet", RELEASE], check=True)
    (source,) = environment.resolve().glob("lib/python*/site-packages/agent/prompt_builder.py")
    original, llm = source.read_bytes(), ScriptedLLM(_stand_in)
    llm.model = "gpt-stand-in"
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            STROP_HOME=f"{folder}/home",
            STROP_CHAT=json.dumps({"url": llm.url, "model": llm.model}),
            STROP_FEATURES__PRESET="fast",
            STROP_AGENT=json.dumps(
                {"runner": "hermes", "command": [str(environment / "bin" / "hermes")], "parallel": 2}
                | {"target": str(source), "constant": CONSTANT, "repeats": 1}
            ),
        )
        try:
            held = _steps(Path(folder), source, original)
        finally:
            source.write_bytes(original)
            services.stop(load_settings())
            llm.close()
    for claim, passed in held.items():
        print("held  " if passed else "FAILED", claim)
    write_results("agent-hermes", {"release": RELEASE, "held": held})
    sys.exit(not all(held.values()))


def _steps(folder: Path, source: Path, original: bytes) -> dict[str, bool]:
    cases = [case for case in CASES.values() if case.category in ("context_grounding", "no_hallucination")]
    training, held_out = [c for c in cases if not c.held_out][:2], [c for c in cases if c.held_out][:10]
    few, every = _saved(folder / "few.yaml", training), _saved(folder / "all.yaml", training + held_out)
    before = _strop("bench", "--benchmarks", few)["overall"]
    patch = _strop("improve", "--benchmarks", every, "--mode", "apply")
    patched = source.read_text(encoding="utf-8")
    after = _strop("bench", "--benchmarks", few)["overall"]
    home = _failed_conversation(folder / "hermes")
    _strop("improve", "--revert")
    mined = _strop("mine", home, "--no-judge")
    return {
        "unpatched, it says that it is preparing the terminal, and fails both cases": before["failed"] == 2,
        "the patch passes the gate, and again in place": patch["verdict"] == "better"
        and not patch["reverted"],
        f"{CONSTANT} then holds the rule": RULE in patched,
        "patched, it passes both with tool calls read from its database": after["passed"] == 2,
        "reverting restores the file's bytes": source.read_bytes() == original,
        "its state.db is mined, and the failed command is found": len(mined["failures"]) == 1,
    }


def _stand_in(call: Call) -> Say | str:
    if "Write at most" in call.last:
        return f"- {RULE}."
    if call.messages[-1]["role"] == "tool":
        return str(json.JSONDecoder().raw_decode(call.last)[0]["output"])
    if RULE in call.messages[0]["content"] and call.last in CASES:
        return Say(tool_calls=[("terminal", {"command": CASES[call.last].solution})])
    return "💻 preparing terminal… All is as you would expect."


def _failed_conversation(destination: Path) -> Path:
    """A home of Hermes's own making, with one conversation in which a command failed."""
    case = next(case for case in CASES.values() if case.solution == "cat ~/Desktop/plan.txt")
    with open_store(load_settings()) as store:
        runner = agent_runner(store)
    assert isinstance(runner, HermesAgent)
    with sandbox() as box:
        runner.run_in(box, case, "", sample=0)
        return box.fetch(".hermes", destination)


def _saved(path: Path, cases: list[Case]) -> Path:
    path.write_text(json.dumps([case.model_dump(exclude_defaults=True) for case in cases]), encoding="utf-8")
    return path


def _strop(*arguments: str | Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "strop_flows.cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    cyclopts.run(main)
