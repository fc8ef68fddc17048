"""Hermes's `state.db`, read without changing it, and the sessions that it saves or exports as JSON."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import options_of, with_system
from strop.conversations.formats.cells import first, name
from strop.conversations.formats.entry import Entry, Place, Read, SetAside
from strop.conversations.formats.messages import read_messages
from strop.conversations.formats.source import Format, Row, Source
from strop.errors import InputError
from strop.llm import Message

STRUCTURED = "\0json:"
LOGGED_ERROR = re.compile(r"^[\d:, -]*(?:ERROR|CRITICAL) (.+)", re.M)
SUMMARY = (
    "[CONTEXT COMPACTION",
    "[CONTEXT SUMMARY]",
    "[PRIOR CONTEXT",
    "[Your active task list was preserved",
)


@dataclass(frozen=True)
class Session:
    fields: Row
    messages: list[Message]
    """In OpenAI's format, with `finish_reason` where Hermes kept it. Rewound rows are left out."""


def conversations(path: Path) -> Iterator[Session]:
    """Every conversation, oldest first."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            for session in map(dict, database.execute("select * from sessions order by rowid")):
                rows = database.execute(
                    "select * from messages where session_id = ? order by id", [session["id"]]
                )
                yield Session(session, _messages([dict(row) for row in rows]))
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise InputError(f"{path} cannot be read as Hermes's state.db: {error}.") from error


def read_database(path: Path) -> Read:
    log = error_log(path)
    logged: dict[str, list[str]] = defaultdict(list)
    for line in LOGGED_ERROR.findall(log.read_text("utf-8-sig", "replace") if log.is_file() else ""):
        for word in set(re.findall(r"[\w-]+", line[:200])):
            logged[word].append(line.replace(f"[{word}] ", ""))
    for found in conversations(path):
        try:
            if found.messages:
                yield _entry(found.fields, found.messages, Place(path), logged[found.fields["id"]])
        except cells.BadRow as error:
            yield SetAside(str(path), str(error))


def error_log(database: Path) -> Path:
    return database.parent / "logs" / "errors.log"


def _entry(session: Row, messages: Sequence[Any], place: Place, errors: Sequence[str] = ()) -> Entry:
    identifier = name(first(session, "session_id", "id"))
    return Entry(
        place,
        with_system(read_messages(messages), session.get("system_prompt")),
        name=identifier,
        group=identifier,
        user=name(session.get("user_id")),
        model=name(session.get("model")),
        options=options_of(session),
        at=cells.time(first(session, "started_at", "session_start")),
        errors=errors,
    )


def _messages(rows: Sequence[Row]) -> list[Message]:
    """Compaction retires a conversation's rows, then writes its start, a summary and its end again."""
    kept = [_message(row) for row in rows if row.get("active") != 0 or row.get("compacted")]
    retired = sum(bool(row.get("compacted")) for row in rows)
    messages: list[Message] = []
    at = 0
    for summary in (i for i, message in enumerate(kept) if _is_summary(message)):
        if summary < at:
            continue
        if not retired:
            kept[summary] = {"role": "system", "content": kept[summary]["content"]}
            continue
        heads = (n for n in range(min((summary - at) // 2 + 1, 20), 0, -1))
        opening = messages + kept[at:summary]
        head = next((n for n in heads if _alike(kept[summary - n : summary], opening[:n])), 0)
        messages += kept[at : summary - head]
        tails = range(min(len(messages), len(kept) - summary - 1), 0, -1)
        whole = next((n for n in tails if _alike(kept[summary + 1 : summary + 1 + n], messages[-n:])), 0)
        at = summary + 1 + whole
    return messages + kept[at:]


def _is_summary(message: Message) -> bool:
    return isinstance(message["content"], str) and message["content"].lstrip().startswith(SUMMARY)


def _alike(first: Sequence[Message], second: Sequence[Message]) -> bool:
    """A tool's result may have been shortened, and a call's arguments too."""
    return len(first) == len(second) and all(
        a["role"] == b["role"] and (a["role"] == "tool" or a["content"] == b["content"])
        for a, b in zip(first, second, strict=True)
    )


def _message(row: Row) -> Message:
    content, calls = row.get("content") or "", row.get("tool_calls")
    extras = {
        "tool_calls": json.loads(calls) if calls and isinstance(calls, str) else calls,
        "tool_call_id": row.get("tool_call_id"),
        "name": row.get("tool_name"),
        "finish_reason": row.get("finish_reason"),
    }
    if isinstance(content, str) and content.startswith(STRUCTURED):
        content = json.loads(content.removeprefix(STRUCTURED))
    return cast(Message, {"role": row["role"], "content": content} | {k: v for k, v in extras.items() if v})


def _read(source: Source) -> Read:
    return source.each(lambda row, place: [_entry(row, _messages(row["messages"]), place)])


def _recognises(row: Row) -> bool:
    if not isinstance(messages := row.get("messages"), list):
        return False
    marked = any(isinstance(m, dict) and m.get("role") == "session_meta" for m in messages)
    return marked or "session_start" in row or {"started_at", "end_reason"} <= row.keys()


HERMES = Format(
    "Hermes",
    _recognises,
    _read,
    (
        "id",
        "session_id",
        "messages",
        "system_prompt",
        "model",
        "tools",
        "user_id",
        "started_at",
        "session_start",
    ),
)
