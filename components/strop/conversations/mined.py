"""Transcripts as stored conversations. A turn's results become `tool` messages, and are folded in again."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from strop.conversations.conversation import Conversation
from strop.conversations.reading import read_paths
from strop.conversations.transcript import Transcript, Turn
from strop.conversations.writing import save_conversations
from strop.llm import Call, tool_call
from strop.store import Connection, Store

Kept = tuple[int, list[int]]
"""A conversation's id, and the path of a transcript's messages in it."""


def save_transcripts(
    store: Store, connection: Connection, transcripts: Sequence[Transcript]
) -> list[Kept | None]:
    """None for one that was deleted, and so stays out."""
    given = [Conversation(tuple(_messages(each.turns)), (), each.name, each.user) for each in transcripts]
    written = save_conversations(store, given, connection, "mined")
    return [
        None if own is None else (own, path) for own, path in zip(written.ids, written.paths, strict=True)
    ]


def read_turns(store: Store, kept: Sequence[Kept]) -> list[tuple[Turn, ...]]:
    return [tuple(_turns(messages)) for messages in read_paths(store, kept)]


def drop_mined(connection: Connection, ids: Sequence[int]) -> None:
    """Those that are no longer in any file."""
    connection.execute("delete from conversations where id = any(%s) and source = 'mined'", [list(ids)])


def _messages(turns: Sequence[Turn]) -> Iterator[Any]:
    for turn in turns:
        calls = [tool_call(f"call_{i}", c.name, json.dumps(c.arguments)) for i, c in enumerate(turn.calls)]
        yield {"role": turn.role, "content": turn.text, "tool_calls": calls}
        for asked, call in zip(calls, turn.calls, strict=True):
            outcome = {"exit_code": call.exit_code, "is_error": call.failed or None}
            yield {"role": "tool", "content": call.output, "tool_call_id": asked["id"]} | outcome


def _turns(messages: Sequence[Any]) -> Iterator[Turn]:
    rest = iter(messages)
    for message in rest:
        calls = []
        for asked in message.get("tool_calls", ()):
            function, result = asked["function"], next(rest)
            outcome = (result["content"], result.get("exit_code"), "is_error" in result)
            calls.append(Call(function["name"], json.loads(function["arguments"]), *outcome))
        yield Turn(message["role"], message["content"], tuple(calls))
