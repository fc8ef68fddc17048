"""What an agent's transcripts show together: the tools that it has, and whether it usually needs them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strop.conversations import Finding, Transcript, clipped
from strop.mining.archive import Stored
from strop.mining.signals import QUOTE

OPENING = 200
FEWEST, USUALLY, REPLIES = 10, 0.75, 3
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def agent_of(transcript: Transcript) -> str:
    """How its system prompt opens, apart from figures such as the date. Without one, its file."""
    system = next((turn.text for turn in transcript.turns if turn.role == "system"), "")
    return re.sub(r"\d+", "", system[:OPENING]) or re.sub(r":\d+$", "", transcript.source)


def by_agent(stored: Sequence[Stored]) -> dict[str, list[Transcript]]:
    found = defaultdict(list)
    for each in stored:
        found[agent_of(each.transcript)].append(each.transcript)
    return found


def with_idleness(stored: Sequence[Stored]) -> list[Stored]:
    """With one more finding for each long conversation in which an agent that usually needs a tool used none."""
    busy = {
        agent
        for agent, own in by_agent(stored).items()
        if len(own) >= FEWEST and sum(bool(each.calls) for each in own) >= USUALLY * len(own)
    }

    def marked(each: Stored) -> Stored:
        transcript = each.transcript
        if agent_of(transcript) not in busy or transcript.calls or len(transcript.replies) < REPLIES:
            return each
        failure = f"It used no tool in {len(transcript.replies)} replies, though it usually does"
        cause, quote = "It talked where it could have looked or acted", transcript.replies[-2].text
        idle = Finding("idle", 0.5, "act_dont_ask", failure, cause, clipped(quote, QUOTE))
        return replace(each, findings=tuple(sorted((*each.findings, idle), key=lambda f: -f.weight)))

    return list(map(marked, stored))


def tools_called(transcripts: Sequence[Transcript]) -> list[dict[str, Any]]:
    """Schemas for a log that has none: each tool that was called, with the arguments that it was given."""
    given: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for transcript in transcripts:
        for call in () if transcript.tools else transcript.calls:
            given[call.name].append(call.arguments)
    return [
        {"type": "function", "function": {"name": name, "parameters": _schema(given[name])}}
        for name in sorted(given)
    ]


def _schema(values: Sequence[Any]) -> dict[str, Any]:
    kinds = {JSON_TYPES[type(value)] for value in values if value is not None}
    if len(kinds) != 1:
        return {}
    (kind,), values = kinds, [value for value in values if value is not None]
    if kind == "array":
        return {"type": kind, "items": _schema([item for value in values for item in value])}
    if kind != "object":
        return {"type": kind}
    names = dict.fromkeys(name for value in values for name in value)
    return {
        "type": kind,
        "properties": {name: _schema([value.get(name) for value in values]) for name in names},
        "required": [name for name in names if all(name in value for value in values)],
    }
