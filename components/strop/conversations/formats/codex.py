"""Codex's rollouts: the items that its model saw, without the events that repeat them for its screen."""

import re
from collections.abc import Iterable

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import with_system
from strop.conversations.formats.cells import decoded, first, name
from strop.conversations.formats.entry import Entry, Place, Read
from strop.conversations.formats.messages import CALLS, RESULTS, read_messages
from strop.conversations.formats.source import Format, Row, Source
from strop.llm import content_text

NOT_TYPED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|user_shell_command|user_action|skill"
    r"|subagent_notification|recommended_plugins|permissions)\b|# AGENTS\.md instructions)"
)
EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.M)


def _read(source: Source) -> Read:
    entry = Entry(Place(source.path), (), name=source.path.stem)
    items: list[Row] = []
    errors: list[str] = []
    system: list[str] = []

    def add(row: Row, _: Place) -> Iterable[Entry]:
        # Early releases wrote the items bare.
        kind, payload = (row.get("type"), row["payload"]) if "payload" in row else (None, row)
        if kind == "session_meta" or (kind is None and "instructions" in row):
            if not entry.group:
                entry.name = entry.group = name(payload.get("id")) or entry.name
                entry.at = cells.time(row.get("timestamp"))
                given = first(payload, "base_instructions", "instructions")
                system.append(name(given.get("text") if isinstance(given, dict) else given))
        elif kind == "turn_context":
            entry.model = name(payload.get("model"))
        elif kind == "event_msg" and payload.get("type") == "error":
            errors.append(name(payload.get("message")))
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            asked = [i for i, item in enumerate(items) if item.get("role") == "user"]
            if undone := asked[-payload["num_turns"] :][: payload["num_turns"]]:
                del items[undone[0] :]
        elif kind in ("response_item", None) and (
            "role" in payload or payload.get("type") in (*CALLS, *RESULTS)
        ):
            item = _item(payload)
            read_messages([item])
            items.append(item)
        return ()

    yield from source.each(add)
    entry.messages, entry.errors = with_system(read_messages(items), "".join(system)), errors
    if any(message["role"] != "system" for message in entry.messages):
        yield entry


def _item(item: Row) -> Row:
    if item.get("role") == "user" and NOT_TYPED.match(content_text(item["content"])):
        return item | {"role": "system"}
    match decoded(item.get("output")):
        case {"output": output, "metadata": {"exit_code": int(code)}}:
            return item | {"output": output, "exit_code": code}
        case {"content": output, "success": success}:
            return item | {"output": output, "is_error": success is False}
        case str(output) if found := EXIT_CODE.search(output[:300]):
            return item | {"exit_code": int(found[1])}
    return item


CODEX = Format(
    "Codex",
    lambda row: (
        ("payload" in row and row.get("type") in ("session_meta", "response_item", "turn_context"))
        or row.get("record_type") == "state"
    ),
    _read,
    ("type", "payload", "timestamp"),
)
