"""A file's conversations as mining reads them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

from strop.conversations.formats.entry import Entry, SetAside
from strop.conversations.formats.hermes import error_log
from strop.conversations.formats.messages import read_messages
from strop.conversations.formats.reading import DATABASES, scan_entries
from strop.conversations.formats.reading import files_in as files_in
from strop.conversations.transcript import Transcript, Turn
from strop.llm import Message, calls_in, content_text

OUT_OF_TURNS = "You've reached the maximum number of tool-calling iterations"
# How many conversations of a log may be going on at once.
OPEN_AT_ONCE = 1000


def stamp(path: Path) -> str:
    """Changes when anything that reading this file would see does."""
    companions = [Path(f"{path}-wal"), error_log(path)] if path.suffix.lower() in DATABASES else []
    found = [each.stat() for each in (path, *companions) if each.exists()]
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in found if stat.st_size)


def read(path: Path) -> Iterator[Transcript | SetAside]:
    """Each conversation in a file, not yet redacted, or the reason that one was set aside."""
    for found in _whole(scan_entries([path], need="answers")):
        if isinstance(found, SetAside):
            yield found
            continue
        name = found.name or found.group or f"{path.name}:{found.place.row}"
        for answer in [answer.messages for answer in found.answers] or [()]:
            try:
                made = _transcript(name, found.place.short, [*found.messages, *answer], found.errors)
                options = dict(found.options)
                yield replace(made, user=found.user, tools=tuple(options.pop("tools", ())), options=options)
            except ValueError as error:
                yield SetAside(found.place.short, str(error))


def transcript(name: str, source: str, written: Sequence[Any], logged: Sequence[str] = ()) -> Transcript:
    """Raises ValueError, with the reason, if these are not the messages of a conversation."""
    return _transcript(name, source, read_messages(written), logged)


def _whole(entries: Iterator[Entry | SetAside]) -> Iterator[Entry | SetAside]:
    """In a log of requests each repeats the one before, so only a conversation's last is kept."""
    waiting: dict[int, Entry] = {}
    for found in entries:
        if isinstance(found, SetAside) or not found.start:
            yield found
            continue
        said = hash((found.user, found.group))
        for position, message in enumerate(found.messages):
            if message["role"] != "system":
                said = hash((said, message["role"], content_text(message.get("content"))))
                if (
                    position < found.start
                    and message["role"] == "assistant"
                    and (earlier := waiting.pop(said, None))
                ):
                    found.errors = [*earlier.errors, *found.errors]
        if said in waiting:
            yield waiting.pop(said)
        waiting[said] = found
        if len(waiting) > OPEN_AT_ONCE:
            yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()


def _transcript(name: str, source: str, messages: Sequence[Message], logged: Sequence[str]) -> Transcript:
    calls = iter(calls_in([_with_outcome(message) for message in messages]))
    turns = tuple(
        Turn(cast(Any, m["role"]), _words(m), tuple(islice(calls, len(m.get("tool_calls") or ()))))
        for m in messages
        if m["role"] != "tool"
    )
    if not any(turn.role != "system" for turn in turns):
        raise ValueError("it has no messages")
    cut_off = ""
    if any(turn.text.startswith(OUT_OF_TURNS) for turn in turns):
        cut_off = "its limit on turns"
    elif messages[-1].get("finish_reason") in ("length", "max_tokens"):
        cut_off = "its limit on tokens"
    return Transcript(name, source, turns, cut_off, tuple(logged))


def _words(message: Message) -> str:
    words = content_text(message.get("content"))
    return (
        re.sub(r"\A\s*<think>.*?</think>", "", words, flags=re.S) if message["role"] == "assistant" else words
    )


def _with_outcome(message: Any) -> Any:
    """A result in the form from which `calls_in` tells whether the call failed."""
    if message.get("is_error"):
        return message | {"content": {"error": message["content"] or "failed"}}
    if "is_error" in message or "exit_code" in message:
        return message | {"content": {"output": message["content"], "exit_code": message.get("exit_code", 0)}}
    return message
