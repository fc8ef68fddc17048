"""Examples for code: a call, and what it must return or raise. The code is never shown the answer."""

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from strop.behaviour import Case, Run, parse_case
from strop.conversations import clipped, read_rows, spelled
from strop.errors import InputError
from strop.evolve.code.project import Project
from strop.evolve.targets.python import Code
from strop.llm import Call
from strop.store import key

COLUMNS = ("tool", "arguments", "expected", "raises", "group")
CALLER = Path(__file__).with_name("caller.py")
TESTS = "tests"


def tests_case(command: str) -> Case:
    return parse_case(
        {"id": TESTS, "prompt": f"Pass the tests: {command}", "test": command}, "--test-command"
    )


def read_calls(path: Path, target: Code) -> list[Case]:
    cases: dict[str, Case] = {}
    functions = target.functions()
    for number, row in read_rows(path, COLUMNS):
        where = f"{path}, row {number}"
        if path.suffix.lower() not in (".json", ".jsonl"):
            row = {name: _cell(value) for name, value in row.items() if value not in (None, "")}
        name, arguments = row.get("tool"), _cell(row.get("arguments") or {})
        if not isinstance(name, str) or name not in functions:
            raise InputError(
                f"{where}: `tool` must name a function of {target.path}: {', '.join(functions)}."
            )
        if not isinstance(arguments, dict):
            raise InputError(f'{where}: `arguments` must be a JSON object, such as {{"text": "2 kB"}}.')
        field = "raises" if row.get("raises") else "expected"
        if field not in row:
            raise InputError(
                f"{where}: it needs `expected`, the value returned, or `raises`, an error's name."
            )
        prompt, wanted = spelled(Call(name, arguments)), json.dumps({field: row[field]}, default=str)
        fields = {"id": f"{key(prompt) % 16**12:012x}", "prompt": prompt, "group": row.get("group")}
        case = parse_case(
            fields | {"test": json.dumps([name, arguments]), "expected_behavior": wanted}, where
        )
        if cases.setdefault(prompt, case).expected_behavior != wanted:
            raise InputError(f"{where}: an earlier row expects something else of {prompt}.")
    return list(cases.values())


def tried(project: Project, source: str, case: Case) -> Run:
    if case.id == TESTS:
        done = project.run(case.test, source)
        return Run("The tests failed." if done.failed else "The tests passed.", test=done)
    name, arguments = json.loads(case.test)
    asked = json.dumps({"file": str(project.file), "name": name, "arguments": arguments})
    done = project.run(f"python3 -c {shlex.quote(CALLER.read_text(encoding='utf-8'))}", source, asked)
    got, ((field, wanted),) = (
        _cell(done.output.rpartition("\n")[2]),
        json.loads(case.expected_behavior).items(),
    )
    if done.failed or not isinstance(got, dict):
        return Run("It did not finish.", test=replace(done, failed=True))
    said = got.get("traceback") or f"It returned {clipped(json.dumps(got.get('expected')), 1000)}"
    right = field in got and got[field] == wanted and isinstance(got[field], bool) == isinstance(wanted, bool)
    should = f"raise {wanted}" if field == "raises" else f"return {json.dumps(wanted)}"
    return Run(str(said), test=replace(done, output=f"It should {should}.", failed=not right))


def _cell(value: Any) -> Any:
    """A text that is JSON stands for that value."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value
