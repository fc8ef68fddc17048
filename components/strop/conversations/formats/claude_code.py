"""Claude Code's logs. Much that they file under the user is the program's own, and only what was typed is kept."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.cells import first, name
from strop.conversations.formats.entry import Entry, Place, Read
from strop.conversations.formats.messages import read_messages, said
from strop.conversations.formats.source import Format, Row, Source
from strop.llm import Message, content_text

NOT_TYPED = re.compile(
    r"<(system-reminder|task-notification|local-command-\w+|bash-\w+|ide_\w+|teammate-message"
    r"|user-prompt-submit-hook|cross-session-message|command-message)\b[^>]*>.*?(?:</\1>|\Z)"
    r"|\A\[Request interrupted by user[^\]]*\]|\ACaveat: The messages below were generated.*",
    re.S,
)
COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.S)
TOLD = re.compile(r"To tell you how to proceed, the user said:\s*(.+)", re.S)
NO_REPLY = "No response requested."


@dataclass
class _Thread:
    entry: Entry
    messages: list[Message] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    command: str = ""
    """A slash command, which is the user's word only if the model goes on to answer it."""

    def hear(self, content: Any, typed: bool) -> None:
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [block for block in blocks if block.get("type") == "tool_result"]
        self.messages += read_messages([{"role": "user", "content": results}]) if results else []
        words = "\n".join(block["text"] for block in blocks if block.get("type") == "text")
        if not typed:
            if words.strip() and not NOT_TYPED.match(words):
                self.messages.append(said("system", words))
            return
        if words.lstrip().startswith("<command-") and (command := dict(COMMAND.findall(words))):
            self.command = command.get("args", "").strip() or command.get("name", "")
            return
        kept = [NOT_TYPED.sub("", b["text"]).strip() for b in blocks if b.get("type") == "text"]
        refused = (content_text(result.get("content")) for result in results if result.get("is_error"))
        kept += [told[1].strip() for result in refused if (told := TOLD.search(result))]
        attached = [block for block in blocks if block.get("type") not in ("text", "tool_result")]
        if any(kept) or attached:
            self.messages += read_messages([{"role": "user", "content": [*filter(None, kept), *attached]}])
        if words:
            self.command = ""

    def reply(self, message: Row) -> None:
        found = read_messages([message | {"role": "assistant"}])
        if not any(each["content"] or each.get("tool_calls") for each in found):
            return
        if self.command:
            self.messages.append(said("user", self.command))
        self.entry.model, self.command = name(message.get("model")), ""
        # Each block of one reply has a row of its own.
        self.messages[-1:] = (
            read_messages([*self.messages[-1:], *found]) if self._continues() else self.messages[-1:] + found
        )

    def _continues(self) -> bool:
        return bool(self.messages) and self.messages[-1]["role"] == "assistant"


def _read(source: Source) -> Read:
    """Each subagent's thread is a conversation of its own, so that its orders are not taken for the user's."""
    threads: dict[str, _Thread] = {}
    thread_of: dict[str, str] = {}

    def add(row: Row, _: Place) -> Iterable[Entry]:
        key, uuid = name(first(row, "sessionid", "session_id")) or source.path.stem, str(row.get("uuid"))
        if _flag(row, "issidechain"):
            key = thread_of[uuid] = thread_of.get(str(row.get("parentuuid")), f"{key}/{uuid[:8]}")
        elif row.get("parent_tool_use_id"):
            key = f"{key}/{row['parent_tool_use_id']}"
        queued = row.get("attachment") or {}
        if not (_recognises(row) or queued.get("type") == "queued_command"):
            return ()
        if key not in threads:
            entry = Entry(Place(source.path), (), name=key, group=key, at=cells.time(row.get("timestamp")))
            threads[key] = _Thread(entry)
        thread, message = threads[key], row.get("message") or {}
        if queued:
            if _by_a_person(queued) and queued.get("commandMode", "prompt") == "prompt":
                thread.hear(queued["prompt"], not queued.get("isMeta"))
        elif _flag(row, "isapierrormessage"):
            thread.errors.append(content_text(message.get("content")))
        elif row["type"] == "user":
            typed = _by_a_person(row) and not (_flag(row, "ismeta") or _flag(row, "iscompactsummary"))
            thread.hear(message["content"], typed)
        elif message.get("model") != "<synthetic>" and content_text(message.get("content")) != NO_REPLY:
            thread.reply(message)
        return ()

    yield from source.each(add)
    for thread in threads.values():
        thread.entry.messages, thread.entry.errors = thread.messages, thread.errors
        if any(message["role"] != "system" for message in thread.messages):
            yield thread.entry


def _flag(row: Row, field: str) -> bool:
    return str(row.get(field)).lower() == "true"


def _by_a_person(row: Row) -> bool:
    return not isinstance(origin := row.get("origin"), dict) or origin.get("kind") in (None, "human")


def _recognises(row: Row) -> bool:
    return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)


CLAUDE_CODE = Format(
    "Claude Code",
    lambda row: (
        _recognises(row) or row.keys() >= {"type", "leafuuid"} or row.get("type") == "file-history-snapshot"
    ),
    _read,
    (
        "type",
        "message",
        "attachment",
        "sessionid",
        "uuid",
        "parentuuid",
        "issidechain",
        "ismeta",
        "timestamp",
    ),
)
