"""Read conversations from Hermes's `state.db`, without changing it."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from strop.errors import InputError
from strop.llm import Message

STRUCTURED = "\0json:"


@dataclass(frozen=True)
class Conversation:
    id: str
    model: str | None
    started_at: float | None
    end_reason: str | None
    system_prompt: str | None
    messages: list[Message]
    """In OpenAI's format, with `finish_reason` where Hermes kept it. Rewound rows are left out."""


def conversations(path: Path, ids: Collection[str] | None = None) -> Iterator[Conversation]:
    """Every conversation, or those with these ids, oldest first. Columns that a release lacks are None."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            for session in map(dict, database.execute("select * from sessions order by rowid")):
                if ids is None or session["id"] in ids:
                    sql = "select * from messages where session_id = ? order by id"
                    rows = map(dict, database.execute(sql, [session["id"]]))
                    yield Conversation(
                        session["id"],
                        session.get("model"),
                        session.get("started_at"),
                        session.get("end_reason"),
                        session.get("system_prompt"),
                        [_message(row) for row in rows if row.get("active") != 0],
                    )
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise InputError(f"{path} cannot be read as Hermes's state.db: {error}.") from error


def _message(row: dict[str, Any]) -> Message:
    content = row["content"] or ""
    extras = {
        "tool_calls": row.get("tool_calls") and json.loads(row["tool_calls"]),
        "tool_call_id": row.get("tool_call_id"),
        "name": row.get("tool_name"),
        "finish_reason": row.get("finish_reason"),
    }
    if content.startswith(STRUCTURED):
        content = json.loads(content.removeprefix(STRUCTURED))
    return cast(Message, {"role": row["role"], "content": content} | {k: v for k, v in extras.items() if v})
