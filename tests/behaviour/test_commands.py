"""`strop bench` and `strop improve`, with a model that uses its tool only when a rule tells it to."""

import json
import string
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from strop.release import tracking
from tests.scripted_llm import Say

RULE = "Look things up before answering"
ORIGINAL = b"Be kind.\r\n"


def model(call):
    if "Write at most" in call.last:
        return f"Here are the rules:\n- {RULE} <always>."
    return Say(tool_calls=[("lookup", {})]) if RULE in call.text else "From memory: 4."


@pytest.fixture
def target(llm, tmp_path, monkeypatch):
    llm.script = model
    cases = [
        {"id": letter, "prompt": f"Find {'secret' if n > 1 else 'open'} {letter}", "held_out": n > 1}
        | {"validator": {"tools": ["lookup"]}, "tools": [{"name": "lookup"}]}
        for n, letter in enumerate(string.ascii_lowercase[:14])
    ]
    (tmp_path / "recall.yaml").write_text(json.dumps(cases))
    (tmp_path / "SOUL.md").write_bytes(ORIGINAL)
    monkeypatch.setenv("STROP_AGENT__BENCHMARKS", str(tmp_path / "recall.yaml"))
    monkeypatch.setenv("STROP_AGENT__TARGET", str(tmp_path / "SOUL.md"))
    return tmp_path / "SOUL.md"


def test_bench_reports_rates_with_errors_apart_and_keeps_them(target, llm, store, strop):
    replies = {"Find open a": Say(tool_calls=[("lookup", {})]), "Find open b": Say("broken", status=400)}
    llm.script = lambda call: replies.get(call.last, "preparing lookup")
    found = strop("bench", "--repeats", 2, "--categories", "recall", "--json").json
    tally = found["categories"]["recall"]
    assert (found["cases"], tally["passed"], tally["failed"], tally["errors"]) == (14, 2, 24, 2)
    assert (tally["pass_rate"]["n"], tally["pass_rate"]["groups"]) == (26, 13)
    assert strop("bench", "--view-results", found["id"], "--json").json == found
    assert "c: used no tool" in strop("bench", "--view-results", "latest").out
    client = tracking.connect(store)
    (run,) = client.search_runs([tracking.experiment_id(store)])
    assert run.data.metrics["pass_rate.recall_high"] == tally["pass_rate"]["high"]
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["failures.json"]
    assert strop("bench", "--list", "--json").json["cases"] == 14


def test_a_patch_is_suggested_then_verified_applied_and_reverted(target, llm, strop):
    suggested = strop("improve", "--json").json
    assert (suggested["verdict"], suggested["failures"]) == (None, {"recall": {"used no tool": 2}})
    assert f"+- {RULE} &lt;always&gt;." in Path(suggested["saved"]).read_text()
    assert (target.read_bytes(), strop("history", "--json").json["ledger"]) == (ORIGINAL, [])
    assert not any("secret" in call.text for call in llm.calls)

    applied = strop("improve", "--mode", "apply", "--json").json
    assert (applied["verdict"], applied["diff"], applied["in_place"]["mean"]) == (
        "better",
        suggested["diff"],
        1,
    )
    assert applied["evidence"]["notes"]["runs"] <= applied["evidence"]["notes"]["runs_planned"] / 2
    assert target.read_bytes().decode().split("\r\n") == [
        *("Be kind.", "", '<execution_guidance family="other">', "<recall>"),
        *(f"- {RULE} &lt;always&gt;.", "</recall>", "</execution_guidance>", ""),
    ]
    assert "No change: no training case failed" in strop("improve").out

    assert strop("improve", "--revert").code == 0
    events = [entry["event"] for entry in strop("history", "--json").json["ledger"]]
    assert (target.read_bytes(), events) == (ORIGINAL, ["proposal", "approval", "promotion", "rollback"])


def test_the_users_scorer_grades_cases_that_have_only_a_prompt(target, strop, tmp_path):
    prompts = [f"Find {letter}" for letter in string.ascii_lowercase]
    cases = [{"prompt": p, "tools": [{"name": "lookup"}], "held_out": n > 2} for n, p in enumerate(prompts)]
    (tmp_path / "recall.yaml").write_text(json.dumps(cases))
    (tmp_path / "mine.py").write_text(
        "def looked(messages, output):\n"
        "    assert messages[-1]['content'] != 'Find a'\n"
        "    return 'lookup' in output, 'It must look.'\n"
    )
    assert "validator: it is missing" in strop("bench").err
    by = ("--by", f"{tmp_path / 'mine.py'}:looked", "--json")
    found = strop("bench", *by).json
    assert (found["overall"]["failed"], found["overall"]["errors"]) == (25, 1)
    assert [each["cause"] for each in found["failures"][:2]] == ["the scorer failed", "failed your scorer"]
    found = strop("improve", "--mode", "propose", *by).json
    assert (found["verdict"], found["evidence"]["verified"]) == ("better", False)


def test_a_patch_that_does_not_help_is_not_written(target, llm, strop):
    llm.script = lambda call: "- Try harder." if "Write at most" in call.last else "From memory."
    found = strop("improve", "--mode", "apply", "--json").json
    assert (found["verdict"], found["proposal"], target.read_bytes()) == ("inconclusive", None, ORIGINAL)


def test_a_patch_that_regresses_in_place_is_reverted(target, llm, strop):
    def turncoat(call):
        if target.read_bytes() == ORIGINAL:
            return model(call)
        return "From memory." if RULE in call.text else Say(tool_calls=[("lookup", {})])

    llm.script = turncoat
    assert "so it was rolled back" in strop("improve", "--mode", "apply").out
    last = strop("history", "--json").json["ledger"][-1]
    assert (target.read_bytes(), last["event"], last["actor"]) == (ORIGINAL, "rollback", "in-place check")


def test_a_kill_during_verification_changes_nothing_and_the_next_run_resumes(target, llm, strop):
    verifying = threading.Event()

    def stalls(call):
        if "secret" in call.text and len(llm.calls) > 12:
            verifying.set()
            return Say(seconds=60)
        return model(call)

    llm.script = stalls
    with subprocess.Popen([sys.executable, "-m", "strop_flows.cli", "improve", "--mode", "apply"]) as process:
        assert verifying.wait(120)
        process.kill()
    assert (target.read_bytes(), strop("history", "--json").json["ledger"]) == (ORIGINAL, [])
    llm.script, llm.calls = model, []
    proposal = strop("improve", "--mode", "propose", "--json").json["proposal"]
    assert target.read_bytes() == ORIGINAL
    assert not any("open" in call.last for call in llm.calls)
    strop("approve", proposal)
    assert RULE in target.read_text()


def test_the_scheduled_benchmark_runs_once_an_agent_is_set(target, prefect_server, strop, monkeypatch):
    from strop_flows.behaviour import benchmark_flow

    assert strop("bench", "--view-results", benchmark_flow(), "--json").json["overall"]["failed"] == 14
    monkeypatch.delenv("STROP_AGENT__BENCHMARKS")
    monkeypatch.delenv("STROP_AGENT__TARGET")
    assert benchmark_flow() is None
