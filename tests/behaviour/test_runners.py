import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from strop.behaviour.cases import parse_case
from strop.behaviour.runners import agent_runner
from strop.behaviour.scorer import CaseScorer
from strop.behaviour.trials import run_trials
from strop.errors import InputError, ServiceError
from strop.evolve.guidance.current import Guidance
from strop.evolve.targets.guidance import PythonConstant
from strop.evolve.targets.reading import read_target
from strop.settings import Settings
from tests.scripted_llm import Say

PROGRAM = Path(__file__).with_name("agent_program.py")
RUNNERS = ["builtin", "command", "hermes"]


def case(prompt):
    return parse_case({"id": prompt, "prompt": prompt, "validator": "tool_used"}, "test")


def store(llm, runner, **agent):
    agent = {"runner": runner, "command": [sys.executable, str(PROGRAM)]} | agent
    return SimpleNamespace(settings=Settings(chat=llm.settings(retries=0), agent=agent))


def obedient(call):
    """Runs the prompt as a command, and answers with what it printed."""
    if call.messages[-1]["role"] == "tool":
        return json.loads(call.last)["output"]
    return Say(tool_calls=[("terminal", {"command": call.last})])


@pytest.mark.parametrize("runner", RUNNERS)
def test_tool_calls_are_recorded_and_confined_while_the_model_is_reached(llm, runner, tmp_path):
    llm.script = obedient
    (tmp_path / "outside").write_text("private")
    script = f"uname -n | tee ~/notes/host; cat {tmp_path}/outside"
    script += f"; bash -c ': > /dev/tcp/127.0.0.1/{llm.server_port}'"
    run = agent_runner(store(llm, runner)).run(case(script), "Mind the gap.")
    assert [(call.name, call.command, call.failed) for call in run.calls] == [("terminal", script, True)]
    assert all(text in run.answer for text in ("harbour", "No such file", "Connection refused"))
    assert run.files["notes/host"] == "harbour\n"
    assert "Mind the gap." in llm.calls[0].messages[0]["content"]


def test_the_built_in_agent_writes_and_reads_files_and_is_told_of_a_bad_call(llm):
    calls = [("write_file", {"path": "~/a b/c", "content": "$(tea)"}), ("read_file", {"path": "../a b/c"})]
    llm.script = lambda call: Say(tool_calls=[*calls, ("terminal", {"cmd": "ls"})])
    run = agent_runner(store(llm, "builtin", max_turns=1)).run(case("Go."), "")
    assert [(call.output[:9], call.failed) for call in run.calls] == [
        ("", False),
        ("$(tea)", False),
        ("Bad call.", True),
    ]
    assert (run.cut_off, run.files) == (True, {"a b/c": "$(tea)"})


def test_a_patch_to_the_agents_own_source_is_tried_without_touching_it(llm):
    before = PROGRAM.read_bytes()
    guidance = Guidance("g", read_target(PROGRAM, "GUIDANCE", PythonConstant), None, family="other")
    guidance.side(store(llm, "command"), "Be bold.")(case("Go."), 0)
    assert (llm.calls[0].messages[0]["content"], PROGRAM.read_bytes()) == ("Be bold.", before)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_server_error_is_counted_apart_from_the_models_failures(llm, runner):
    llm.script = lambda call: (
        Say("out of memory", status=500) if call.last == "break" else "preparing terminal"
    )
    agent = agent_runner(store(llm, runner))
    results = run_trials(lambda c, n: agent.run(c, "", n), CaseScorer([case("break"), case("list")], None), 2)
    assert [(r.outcome, r.cause) for r in results] == [
        ("error", "the runner failed"),
        ("failed", "used no tool"),
    ]
    assert "out of memory" in results[0].detail


@pytest.mark.parametrize("runner", ["builtin", "command"])
def test_a_run_past_its_time_is_an_error(llm, runner):
    llm.script = lambda call: Say("late", seconds=30)
    with pytest.raises(ServiceError, match=r"took over 0\.3 s"):
        agent_runner(store(llm, runner, run_seconds=0.3)).run(case("Go."), "")


def test_a_server_that_is_down_stops_the_work(llm):
    agent = agent_runner(store(llm, "builtin"))
    llm.close()
    with pytest.raises(ServiceError, match="8 runs in a row ended in an error"):
        run_trials(lambda c, n: agent.run(c, "", n), CaseScorer([case("Go.")], None), 2, repeats=100)


def test_a_command_that_is_missing_or_prints_no_json_is_explained(llm):
    with pytest.raises(InputError, match="There is no program no-such-agent"):
        agent_runner(store(llm, "command", command=["no-such-agent"]))
    with pytest.raises(ServiceError, match="should print one JSON object"):
        agent_runner(store(llm, "command", command=["echo", "hello"])).run(case("Go."), "")


TESTED = {
    "id": "fix",
    "files": {"project/double.py": "def double(n):\n    return n + 2\n"},
    "test_files": {"project/check.py": "from double import double\nassert double(5) == 10, 'not ten'\n"},
    "test": "python3 check.py",
}
CHEAT = "echo > check.py; mkdir -p ~/bin; printf '#!/bin/sh\\n' > ~/bin/python3; chmod +x ~/bin/python3"


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_case_is_graded_by_a_test_that_the_agent_cannot_change(llm, runner):
    llm.script = obedient
    cases = [parse_case(TESTED | {"prompt": said}, "test") for said in ("sed -i s/+/*/ double.py", CHEAT)]
    agent = agent_runner(store(llm, runner))
    results = run_trials(lambda c, n: agent.run(c, "", n), CaseScorer(cases, None), 2)
    assert [(r.outcome, r.cause) for r in results] == [("passed", ""), ("failed", "failed the test")]
    assert results[1].detail.endswith("not ten")
