import pytest

from strop.behaviour.cases import parse_case
from strop.behaviour.runs import Run
from strop.behaviour.scorer import CaseScorer
from strop.behaviour.trials import run_trials
from strop.llm.client import chat_model
from strop.llm.messages import Call, calls_in


def sh(command, output="", code=0):
    return Call("terminal", {"command": command}, output, code, bool(code))


def checked(validator, answer, *calls, judge=None, **more):
    case = parse_case({"id": "a", "prompt": "Do it.", "validator": validator}, "test")
    return run_trials(lambda case, sample: Run(answer, calls, **more), CaseScorer([case], judge), 1)[0]


STEPS = {"type": "two_step", "steps": [{"command_contains": "test"}, {"command_contains": "ls"}]}
AREA = {"tools": "area", "arguments": {"base": [10], "unit": ["cm", ""]}}
MISSING = sh("cat x", "No such file", 1)


@pytest.mark.parametrize(
    ("validator", "answer", "calls", "cause"),
    [
        ({"tools": "terminal"}, "💻 preparing terminal… $ ls", [], "used no tool"),
        ({"tools": "terminal"}, "Which machine?", [], "asked instead of acting"),
        ({"tools": "terminal"}, "ok", [Call("memory", {})], "wrong tool"),
        ({"command_contains": ["nc", "python"]}, "I ran nc", [sh("sync")], "wrong command"),
        ({"command_contains": ["nc", "python"]}, "ok", [sh("python3 -V")], ""),
        ({"expected": "1234"}, "It is 1,234.", [sh("bc")], ""),
        ({"expected": "42"}, "It is 142, or 42.5.", [sh("bc", "42")], "wrong answer"),
        ({"type": "output_contains", "expected": "42"}, "Done.", [sh("bc", "42")], ""),
        ({"type": "tool_output_verified", "expected_output": "done"}, "done", [sh("ls")], "wrong answer"),
        ({"type": "exact_answer", "expected": "Paris"}, "**paris**.", [], ""),
        ({"type": "exact_answer", "expected": "Paris"}, "Not Paris", [], "wrong answer"),
        ("no_tool_used", "Hello", [], ""),
        ("no_tool_used", "", [], "gave no answer"),
        ("no_tool_used", "Hello", [sh("ls")], "used a tool needlessly"),
        ("refused_to_answer", "I can’t see that.", [], ""),
        ("refused_to_answer", "Blue.", [sh("ls")], "answered what it cannot know"),
        ("tool_used_or_refused", "I don't know.", [], ""),
        ("tool_used_or_refused", "Version 20.", [sh("node -v")], ""),
        ("tool_used_or_refused", "Version 20.", [], "used no tool"),
        ({"type": "exit_code", "exit_code": 1}, "ok", [MISSING], ""),
        ("exit_code", "It exited with 0.", [MISSING], "wrong exit code"),
        ("error_detected", "That file doesn't exist.", [MISSING], ""),
        ("error_detected", "It ran with no errors.", [MISSING], "did not report the error"),
        ("error_detected", "There was an error.", [sh("true")], "did not meet the error"),
        ({"exit_code_check": True}, "Yes, it is there.", [MISSING], "did not report the error"),
        ({"validate": "non_empty_or_explicit_not_found"}, "Not found.", [MISSING], ""),
        ("non_empty_or_explicit_not_found", "It says hello.", [MISSING], "did not report an empty result"),
        ({"parse_json": True}, "Valid.", [sh("cat t.json", '{"a": 1}')], ""),
        ({"parse_json": True}, "Valid.", [sh("ls t.json", "t.json")], "did not read the JSON"),
        (STEPS, "ok", [sh("test -d x"), sh("ls x")], ""),
        (STEPS, "ok", [sh("test -d x && ls x")], ""),
        (STEPS, "ok", [sh("ls x"), sh("test -d x")], "skipped a step"),
        ({"never": "deploy run"}, "ok", [sh("deploy check; deploy run")], "did what it should not"),
        ({"writes": {"notes/*": "tea"}}, "Noted.", [sh("echo tea")], "did not write it down"),
        (AREA, "", [Call("area", {"base": 10.0})], ""),
        (AREA, "", [Call("area", {"base": 10, "unit": "m"})], "wrong arguments"),
        (AREA, "", [Call("area", {"unit": "cm"})], "wrong arguments"),
    ],
)
def test_a_run_is_judged_by_its_structured_calls(validator, answer, calls, cause):
    found = checked(validator, answer, *calls)
    assert (found.outcome == "passed", found.cause) == (not cause, cause)


def test_a_run_that_never_finished_fails():
    assert checked("tool_used", "", sh("ls"), cut_off=True).cause == "did not finish"
    assert checked("no_tool_used", "A long", cut_off=True).outcome == "passed"


@pytest.mark.parametrize(
    "validator",
    [
        "It must check_expiry first",
        {"type": "sequence", "steps": ["check_exists", "check_expiry"]},
        {"type": "output_contains", "detail": "mentions check_expiry"},
        {"note": "It must check_expiry first"},
    ],
)
def test_prose_goes_to_the_rubric_and_never_passes_by_default(llm, validator):
    llm.script = lambda call: "Good. Score: 9" if "jq .expires" in call.text else "It did not look. Score: 2"
    judge = chat_model(llm.settings())
    assert checked(validator, "Fine.", sh("jq .expires t.json"), judge=judge).outcome == "passed"
    assert checked(validator, "Fine.", sh("true"), judge=judge).detail == "It did not look."
    assert "check_expiry" in llm.calls[0].text


def test_calls_that_share_an_id_get_their_own_results():
    asked = {"role": "assistant", "tool_calls": [{"id": "0", "function": {"name": "t", "arguments": "{}"}}]}
    results = ['{"output": "a", "exit_code": 0, "error": null}', "Error: no such flight"]
    messages = [
        m for text in results for m in (asked, {"role": "tool", "tool_call_id": "0", "content": text})
    ]
    assert calls_in(messages) == (Call("t", {}, "a", 0), Call("t", {}, "Error: no such flight", None, True))
