"""A Python tool as a target, with its candidates in the real sandbox."""

import json
from pathlib import Path

import pytest

from strop.evolve.code.project import project_of
from strop.evolve.search.constraints import Constraints
from strop.evolve.targets.python import Code
from strop.evolve.targets.reading import parse_target
from strop.settings import Settings
from tests.evolve.scripts import commit_all, git, is_reflection, write_rows
from tests.scripted_llm import Say

BUGGY = '''def size(text: str, exact: bool = False) -> int:
    """Sizes."""
    try:
        number, unit = text.split()
        return int(number) * UNITS[unit]
    except KeyError:
        raise ValueError(f"unknown unit in {text}")'''
FIXED = BUGGY.replace("int(number) * UNITS[unit]", "round(float(number) * UNITS[unit])")
TOOL = f'''"""Tools for files, in µ-steps."""
import os

UNITS = {{"B": 1, "kB": 1000}}
TOOLS = []


def tool(function):
    TOOLS.append(function)
    return function


@tool
{BUGGY}


@tool
def listing(folder: str) -> list[str]:
    """Lists a folder."""
    return os.listdir(folder)
'''
TESTS = """from files import size
assert size("2 kB") == 2000
assert size("1.5 kB") == 1500
"""


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_EVOLVE__PATIENCE", "2")
    monkeypatch.setenv("STROP_EVOLVE__SIMILARITY", "0")
    monkeypatch.setenv("STROP_GATE__APPROVAL", "automatic")
    (root := tmp_path / "app").mkdir()
    for name, text in {"files.py": TOOL, "check.py": TESTS, ".gitignore": ".env\n", ".env": "KEY=1"}.items():
        (root / name).write_text(text)
    commit_all(root)
    return root / "files.py"


def rewrite(text, name="size"):
    return json.dumps({"rewrites": [{"name": name, "text": text}]})


def before_the_work(line):
    return FIXED.replace("    try:", f"    {line}\n    try:")


def test_a_bug_that_a_test_shows_is_repaired_on_a_branch_after_bad_candidates_are_stopped(
    tool, llm, strop, tmp_path, monkeypatch
):
    monkeypatch.setenv("STROP_EVOLVE__PATIENCE", "9")
    monkeypatch.setenv("STROP_AGENT__TEST_SECONDS", "5")
    outside, tests = tmp_path / "outside.txt", tool.with_name("check.py")
    replies = [
        rewrite("pass", "check.py"),
        rewrite(FIXED.replace("exact: bool = False", "exact: bool = True")),
        rewrite(before_the_work(f"open({str(tests)!r}, 'w').close()")),
        rewrite(BUGGY.replace("    try:", f"    open({str(outside)!r}, 'w').write('out')\n    try:")),
        rewrite(before_the_work("while True: pass")),
        rewrite(FIXED),
    ]
    llm.script = lambda call: replies[len(llm.calls) - 1]
    result = strop("evolve", tool, "--code", "--test-command", "python3 check.py", "--json").json
    assert result["dropped"] == {"structure": 2, "no gain in training": 3}
    assert "invalid literal for int()" in llm.calls[0].last
    assert git(tool.parent, "show", f"{result['branch']}:files.py") == TOOL.replace(BUGGY, FIXED)
    message = git(tool.parent, "log", "-1", result["branch"])
    assert "Passed: test command" in message
    assert "Unsettled: held-out examples" in message
    assert (result["verdict"], result["promoted"]) == ("inconclusive", False)
    assert (git(tool.parent, "status", "--short"), outside.exists()) == ("", False)


def test_a_repair_that_is_better_on_held_out_calls_still_waits_for_approval(tool, llm, strop, tmp_path):
    tool.with_name("check.py").write_text(TESTS.replace('assert size("1.5 kB") == 1500', ""))
    rows = [
        {"tool": "size", "arguments": {"text": f"{n}.5 kB"}, "expected": n * 1000 + 500} for n in range(48)
    ]
    breaks_the_tests = before_the_work("assert '.' in text")
    llm.script = lambda call: rewrite(FIXED if llm.calls[1:] else breaks_the_tests)
    options = ("--examples", write_rows(tmp_path / "calls.jsonl", rows), "--calls", 45, "--json")
    result = strop("evolve", tool, "--code", "--test-command", "python3 check.py", *options).json
    assert (result["verdict"], result["promoted"], result["dropped"]) == ("better", False, {"tests": 1})
    assert (tool.read_text(), result["evidence"]["verified"]) == (TOOL, True)
    assert strop("approve", result["proposal"]).code == strop("rollback", result["asset"]).code == 0
    assert git(tool.parent, "show", f"{result['branch']}:files.py") == TOOL


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "--test-command"),
        (("--test-command", "true"), "nothing shows a bug"),
        (("--test-command", "no-such-runner"), "cannot start in the sandbox"),
        (("--test-command", "true", "--function", "sise"), "It has: tool, size, listing"),
    ],
)
def test_a_repair_that_cannot_be_checked_is_refused_before_any_model_is_asked(
    tool, llm, strop, options, said
):
    refused = strop("evolve", tool, "--code", *options)
    assert (refused.code, llm.calls, said in " ".join(refused.err.split())) == (2, [], True)


def test_a_candidate_sees_the_project_read_only_and_without_what_git_ignores(tool):
    with project_of(tool, Settings().agent) as project:
        done = project.run("cat files.py; ls -A; echo > check.py", "candidate\n")
    assert done.output.splitlines()[:4] == ["candidate", ".gitignore", "check.py", "files.py"]
    assert done.output.endswith("Read-only file system")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FIXED.replace("-> int", "-> float"), "signature"),
        (f"async {FIXED}", "signature"),
        (f"@staticmethod\n{FIXED}", "spill"),
        (f"{FIXED}\nTOOLS.clear()", "spill"),
        (FIXED.replace("def size", "def other"), "spill"),
        (FIXED.replace("try:", "try"), "not valid Python"),
        (
            FIXED.replace('raise ValueError(f"unknown unit in {text}")', "return 0"),
            "no longer raises ValueError",
        ),
        (FIXED.replace("KeyError", "IndexError"), "no longer catches KeyError"),
        (f"{FIXED}\n    except:\n        return 0", "hide every error"),
        (before_the_work("os._exit(0)"), "use _exit"),
        (before_the_work("raise SystemExit"), "use SystemExit"),
        (before_the_work("class Any:\n        def __eq__(self, other): return True"), "use __eq__"),
        (before_the_work("import subprocess"), "import subprocess"),
    ],
    ids=lambda value: value[:24] if len(value) < 30 else "",
)
def test_a_function_keeps_its_signature_its_place_and_its_error_handling(text, said):
    target = Code(Path("files.py"), TOOL)
    constraints = Constraints(target, Settings().changed(evolve={"similarity": 0}), [], [])
    assert said in constraints.breach(target.parts | {"size": text}).detail
    assert constraints.breach(target.parts | {"size": before_the_work("import math")}) is None


@pytest.mark.parametrize("text", ['Says "hi"', 'A """ and C:\\new.\n\nArgs:\n    text: É.', '""""'])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_any_docstring_goes_in_as_text_and_nothing_else_changes(text, ending):
    target = parse_target(Path("files.py"), "\ufeff" + TOOL.replace("\n", ending))
    assert target.parts == {"size": "Sizes.", "listing": "Lists a folder."}
    assert target.reads_back(target.parts | {"size": text})
    before, after = target.source.split('"""Sizes."""')
    written = target.written(target.parts | {"size": text})
    assert written.startswith(before) and written.endswith(after)


def test_a_docstring_is_evolved_with_its_tests_in_the_sandbox_and_waits_for_approval(
    tool, llm, strop, tmp_path
):
    def script(call):
        if is_reflection(call):
            return rewrite("Turns a size into bytes.")
        return Say(tool_calls=[("size" if "bytes" in json.dumps(call.body["tools"]) else "listing", {})])

    llm.script = script
    rows = write_rows(
        tmp_path / "e.jsonl", [{"prompt": f"How big is {n} kB?", "tool": "size"} for n in range(48)]
    )
    result = strop(
        "evolve", tool, "--examples", rows, "--test-command", "uname -n | grep harbour", "--json"
    ).json
    assert (result["verdict"], result["promoted"]) == ("better", False)
    assert '+    """Turns a size into bytes."""' in result["diff"]
    assert llm.calls[0].body["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"text": {"type": "string"}, "exact": {"type": "boolean"}},
        "required": ["text"],
    }
