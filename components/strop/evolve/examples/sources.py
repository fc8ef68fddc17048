"""Examples to evolve on: from the user's file, from mined transcripts, or written from the text."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from strop.behaviour import Case, load_cases, parse_case
from strop.conversations import Entry, prompt_key, read_entries
from strop.errors import InputError
from strop.evolve.targets.target import Target
from strop.llm import ChatModel, Request, complete_all, content_text
from strop.mining import Stored, draft
from strop.store import key
from strop_prompts import render

ANSWER_COLUMNS = ("expected", "answer", "expected_output", "output")
RUBRIC_COLUMNS = ("expected_behavior", "expected_behaviour", "rubric")
CHECKABLE_WORDS = 8
"""A longer expected answer is a reference for the judge, since nobody would write it word for word."""
AT_ONCE = 10
REPLAYED = ("prompt", "skill")
"""The kinds of text that a conversation can go on under, from the turn that went wrong."""
MOST_MINED = 300


def golden(path: Path, target: Target, by: str | None = None) -> list[Case]:
    if holds_cases(path):
        return [case.model_copy(update={"group": case.cluster}) for case in load_cases(path, by=by)]
    cases = [_case(row, target, str(entry.place)) for entry in read_entries(path) for row in _rows(entry)]
    return list({case.id: case for case in cases}.values())


def _rows(entry: Entry) -> Iterator[dict[str, Any]]:
    """A logged answer is not an expected one. What its user said against it is what to look for."""
    for request in entry.requests():
        asked = [content_text(m.get("content")) for m in request.messages if m["role"] == "user"]
        faults = [r.comment for answer in request.answers for r in answer.ratings if r.thumb is False]
        row = {
            name: value
            for name, value in entry.fields.items()
            if not isinstance(value, dict) or name == "validator"
        }
        row |= {"prompt": asked[-1] if asked else None, "group": request.group, "options": request.options}
        row["messages"] = request.messages if request.prompt.messages else None
        yield row | ({"failure_example": " ".join(faults)} if faults else {})


def holds_cases(path: Path) -> bool:
    """Whether it is behaviour cases, which need an agent with tools, and not rows."""
    return path.is_dir() or path.suffix.lower() in (".yaml", ".yml")


def mined(stored: Sequence[Stored], target: Target) -> list[Case]:
    """Tasks from transcripts in which the text was used, each with what went wrong then."""
    if target.kind in REPLAYED:
        used = [each for each in stored if target.was_used(each.transcript)]
        return [parse_case(row, row["source"]) for row in draft(used, MOST_MINED)]
    found: dict[int, Case] = {}
    for each in stored:
        for prompt, expected, failure in target.uses(each):
            row = {
                "prompt": prompt,
                "expected_behavior": expected,
                "group": f"transcript {each.transcript.task}",
            }
            if prompt.strip() and (failure or prompt_key(prompt) not in found):
                found[prompt_key(prompt)] = _case(
                    row | {"failure_example": failure}, target, each.transcript.source
                )
    return list(found.values())


def failures_of(stored: Sequence[Stored], target: Target) -> int:
    """In how many transcripts the text had a part in a failure."""
    return sum(any(failure for _, _, failure in target.uses(each)) for each in stored)


def synthetic(model: ChatModel, target: Target, count: int) -> list[Case]:
    """Model-written tasks. A line that is not a usable task is left out."""
    about = {"kind": target.kind, "text": target.text(target.parts), "tools": target.tools(target.parts)}
    prompts = [
        render("evolve/synthesise", count=AT_ONCE, number=n, **about) for n in range(-(-count // AT_ONCE))
    ]
    found: dict[int, Case] = {}
    for reply in complete_all(model, [Request([{"role": "user", "content": p}]) for p in prompts]):
        for start in re.finditer(r'\{\s*"prompt"', reply.text):
            with suppress(ValueError, InputError):
                row, _ = json.JSONDecoder().raw_decode(reply.text, start.start())
                case = _case(
                    {name: row.get(name) for name in ("prompt", "tool", "expected_behavior")}, target, ""
                )
                found.setdefault(prompt_key(case.prompt), case)
    return list(found.values())[:count]


def _case(row: dict[str, Any], target: Target, where: str) -> Case:
    row = {name: value for name, value in row.items() if value is not None and str(value).strip()}
    prompt, answer, rubric = (
        next((row[name] for name in names if name in row), None)
        for names in (("prompt",), ANSWER_COLUMNS, RUBRIC_COLUMNS)
    )
    if prompt is None:
        raise InputError(f"{where}: it has no `prompt`.")
    answers = [
        a if isinstance(a, str) else json.dumps(a) for a in (answer if isinstance(answer, list) else [answer])
    ]
    answers = [] if answer is None else [text.strip() for text in answers]
    tool = str(row.get("tool", "")).strip()
    validator: dict[str, Any] | None = None
    if tool.lower() == "none":
        validator = {"type": "no_tool_used"}
    elif tool:
        if tool not in [each["function"]["name"] for each in target.tools(target.parts)]:
            raise InputError(f"{where}: {target.path} has no tool named {tool}.")
        validator = {"type": "tool_used", "tools": tool}
    elif answers and all(len(text.split()) <= CHECKABLE_WORDS for text in answers):
        validator = {"type": "answer_contains", "expected": answers}
    fields = {
        "prompt": prompt.strip() if isinstance(prompt, str) else prompt,
        "validator": row.get("validator", validator),
        "ground_truth": " or ".join(answers),
        "expected_behavior": rubric,
        "failure_example": row.get("failure_example"),
        "group": row.get("group"),
        "messages": row.get("messages"),
        "options": row.get("options") or None,
    }
    case = parse_case(fields | {"id": "example"}, where)
    return case.model_copy(update={"id": f"{key(case.model_dump_json()) % 16**12:012x}"})
