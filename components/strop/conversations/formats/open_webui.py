"""Open WebUI's exports: chats, with the thumbs on their messages, and the administrator's feedback."""

import html
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import options_of, with_system
from strop.conversations.formats.cells import BadRow, decoded, first, name
from strop.conversations.formats.entry import Entry, Place, Rating
from strop.conversations.formats.files import Scanned
from strop.conversations.formats.messages import picture, read_messages, said
from strop.conversations.formats.source import Format, Row, Source, branch
from strop.errors import InputError
from strop.llm import Message, tool_call

# The page writes reasoning and tool calls into a reply's text.
DETAILS = re.compile(r'<details type="(reasoning|tool_calls)"((?:\s+[\w-]+="[^"]*")*)\s*>.*?</details>', re.S)


def is_open_webui(database: Path) -> bool:
    with suppress(sqlite3.Error), _connected(database) as connection:
        return bool(connection.execute("select 1 from sqlite_master where name = 'chat'").fetchone())
    return False


def database_rows(path: Path) -> Scanned:
    """The chats in `webui.db`, as its export has them. A shared chat is a copy of another."""
    try:
        with _connected(path) as connection:
            connection.row_factory = sqlite3.Row
            rows = connection.execute("select * from chat where user_id not like 'shared-%' order by rowid")
            yield from enumerate(map(dict, rows), 1)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as Open WebUI's webui.db: {error}.") from error


def _connected(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def _chat(source: Source, row: Row, place: Place) -> Iterator[Entry]:
    chat = decoded(row.get("chat") or row)
    nodes, current = _tree(chat)
    user = name(row.get("user_id"))
    rated = {
        key: rating
        for key, node in nodes.items()
        if (rating := _rating(source, node.get("annotation") or {}, user, first(row, "updated_at")))
    }
    shown: set[str] = set()
    # A retry leaves the answer that was rated on a branch of its own.
    for leaf in (current, *reversed(rated)):
        if leaf not in shown:
            path = branch(nodes, leaf, "parentId")
            ratings = {key: rated[key] for key in path if key in rated and key not in shown}
            yield _entry(place, chat, nodes, path, ratings, name(row.get("id")), user)
            shown.update(path)


def _feedback(source: Source, row: Row, place: Place) -> Iterator[Entry]:
    meta, snapshot = decoded(row.get("meta")) or {}, decoded(row.get("snapshot")) or {}
    if not (saved := snapshot.get("chat")):
        raise BadRow("it has no snapshot of its chat. Import the export of chats, which holds the thumbs too")
    chat = saved.get("chat") or saved
    nodes, _ = _tree(chat)
    if (key := meta.get("message_id")) not in nodes:
        raise BadRow("its snapshot lacks the message that was rated")
    user = name(row.get("user_id"))
    rating = _rating(source, decoded(row["data"]), user, first(row, "updated_at", "created_at"))
    path, chat_id = branch(nodes, key, "parentId"), name(meta.get("chat_id") or saved.get("id"))
    yield _entry(
        place, chat, nodes, path, {key: rating} if rating else {}, chat_id, name(saved.get("user_id")) or user
    )


def _tree(chat: Row) -> tuple[dict[str, Any], str]:
    history = chat.get("history") or {}
    if nodes := history.get("messages"):
        current = history.get("currentId") or history.get("currentid")
        return nodes, str(current if current in nodes else next(reversed(nodes)))
    listed = chat.get("messages") or ()
    keys = [str(node.get("id", i)) for i, node in enumerate(listed)]
    if not keys:
        raise BadRow("it has no messages")
    return {k: node | {"parentId": p} for k, node, p in zip(keys, listed, [None, *keys], strict=False)}, keys[
        -1
    ]


def _rating(source: Source, given: Row, user: str, at: Any) -> Rating | None:
    thumb = None if given.get("rating") in (0, "0") else cells.thumb(given.get("rating"), "rating", {})
    comment = ". ".join(
        filter(None, (name(given.get("reason")).replace("_", " "), name(given.get("comment"))))
    )
    if thumb is None and not comment:
        return None
    return Rating(thumb, None, comment, user, source.layout.origin or "people", cells.time(at))


def _entry(
    place: Place,
    chat: Row,
    nodes: Row,
    path: Sequence[str],
    ratings: dict[str, Rating],
    chat_id: str,
    user: str,
) -> Entry:
    params = chat.get("params") or chat.get("options") or {}
    messages = with_system([], params.get("system") or chat.get("system"))
    entry = Entry(place, messages, name=chat_id, group=chat_id, user=user, options=options_of(params))
    feedback, errors = {}, []
    for key in path:
        node = nodes[key]
        entry.at = entry.at or cells.time(node.get("timestamp"))
        if node.get("error"):
            errors.append(
                name(node["error"].get("content") if isinstance(node["error"], dict) else node["error"])
            )
        if node["role"] != "assistant":
            messages += _asked(node)
            continue
        if (reply := _reply(node)) and messages:
            # The passages go in front of the question that they were fetched for.
            messages[-1:-1] = _passages(node)
            messages += reply
            entry.model = name(first(node, "selectedModelId", "model"))
            if key in ratings:
                feedback[len(messages) - 1] = [ratings[key]]
    entry.feedback, entry.errors = feedback, errors
    return entry


def _asked(node: Row) -> list[Message]:
    pictures = [
        picture(f["url"]) for f in node.get("files") or () if f.get("type") == "image" and f.get("url")
    ]
    content = node.get("content")
    return read_messages([{"role": node["role"], "content": [content, *pictures] if pictures else content}])


def _passages(node: Row) -> list[Message]:
    found = [
        name(text)
        for each in first(node, "sources", "citations") or ()
        for text in each.get("document") or ()
    ]
    return [said("system", "\n\n".join(found))] if any(found) else []


def _reply(node: Row) -> list[Message]:
    if not node.get("content"):
        return read_messages(node.get("output") or ())
    if not isinstance(node["content"], str):
        return read_messages([node])
    messages: list[Any] = []
    words, *rest = DETAILS.split(node["content"])
    for kind, spelled, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if kind == "tool_calls":
            given = {key: _unquoted(value) for key, value in re.findall(r'([\w-]+)="([^"]*)"', spelled)}
            call = tool_call(given.get("id"), given.get("name", ""), given.get("arguments", "{}"))
            messages.append({"role": "assistant", "content": words.strip(), "tool_calls": [call]})
            messages.append({"role": "tool", "content": given.get("result", ""), "tool_call_id": call["id"]})
            words = ""
        words += after
    words = words.strip() if rest else words
    return [*messages, said("assistant", words)] if words else messages


def _unquoted(attribute: str) -> str:
    """The page writes each value as JSON."""
    with suppress(ValueError):
        if isinstance(inner := json.loads(html.unescape(attribute)), str):
            return inner
    return html.unescape(attribute)


def _is_chat(row: Row) -> bool:
    chat = decoded(row.get("chat") or row)
    history = chat.get("history") if isinstance(chat, dict) else None
    listed = isinstance(chat, dict) and "chat" in row and "title" in row and "messages" in chat
    return listed or (isinstance(history, dict) and "messages" in history)


CHATS = Format(
    "Open WebUI chats",
    _is_chat,
    lambda s: s.each(partial(_chat, s)),
    ("id", "user_id", "chat", "updated_at", "history", "messages", "params"),
)
FEEDBACK = Format(
    "Open WebUI feedback",
    lambda row: {"data", "meta"} <= row.keys() and ("snapshot" in row or row.get("type") == "rating"),
    lambda source: source.each(partial(_feedback, source)),
    ("user_id", "type", "data", "meta", "snapshot", "created_at", "updated_at"),
)
