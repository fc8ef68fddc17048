"""Which conversation a request goes on from, where nothing names it. In doubt, it starts one of its own."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from strop.conversations.conversation import parted
from strop.conversations.questions import question_of
from strop.conversations.records import attached
from strop.llm import Message, asked_calls, content_text, without_reasoning
from strop.store import Connection, Store, key

LONG_ANSWER = 100
"""Characters that let an answer be known by itself, when an application shortens or rewrites the history."""
LOOKED_AT = 5


class History(NamedTuple):
    whole: int
    """The key of what was said up to an answer, without system text, which may change by the turn."""
    tail: int | None
    """The key of that answer alone, if it is long."""


class Filed(NamedTuple):
    conversation: int | None = None
    follows: int | None = None
    """If it could be any of several conversations, the key that they share."""
    doubt: list[int] | None = None
    """Those conversations, unless there may be others."""


def histories(goal_id: int, messages: Sequence[Message], caller: int = 0) -> dict[int, History]:
    """By the position of each of the assistant's messages."""
    found, whole = {}, goal_id
    for position, message in enumerate(messages):
        if message["role"] in ("system", "developer"):
            continue
        text, answer = content_text(message.get("content")).strip(), message["role"] == "assistant"
        text = without_reasoning(text) if answer else text
        calls = [(call.name, json.dumps(call.arguments, sort_keys=True)) for call in asked_calls(message)]
        whole = key(whole, text, *calls, *attached(message))
        if answer:
            found[position] = History(whole, key(goal_id, caller, text) if len(text) >= LONG_ANSWER else None)
    return found


def history_key(store: Store, messages: Sequence[Message]) -> int:
    """Names a conversation up to its last answer."""
    found = histories(store.goal_id, messages)
    return found[max(found)].whole if found else store.goal_id


def system_key(messages: Sequence[Message]) -> int:
    return key("\n".join(content_text(message.get("content")) for message in parted(tuple(messages))[0]))


def gone_key(history: int, caller: int) -> int:
    return key("history", history, caller)


class Filing:
    """The responses that some requests may follow: those that are stored, and those noted since."""

    def __init__(self, connection: Connection, wanted: Iterable[tuple[History, int]]) -> None:
        """`wanted` has each request's history and caller."""
        self.holders: dict[int, dict[int, int]] = defaultdict(dict)
        """A history's key -> each conversation that had it -> the whole history there."""
        self.latest: dict[int, int] = {}
        self.gone: set[int] = set()
        if not (pairs := set(wanted)):
            return
        rows = connection.execute(
            """select r.*, c.history as latest from (
                   select r.* from unnest(%(whole)s::int8[], %(caller)s::int8[]) w (history, caller), lateral (
                       select history, tail, caller, conversation_id from responses
                       where history = w.history and caller = w.caller order by created_at desc limit %(most)s) r
                   union
                   select r.* from unnest(%(tail)s::int8[]) t, lateral (
                       select history, tail, caller, conversation_id from responses where tail = t limit %(most)s) r
               ) r, lateral (select history from conversations where id = conversation_id offset 0) c""",
            {
                "whole": [history.whole for history, _ in pairs],
                "tail": [history.tail for history, _ in pairs],
                "caller": [caller for _, caller in pairs],
                "most": LOOKED_AT,
            },
        )
        for row in rows:
            self.note(row["conversation_id"], History(row["history"], row["tail"]), row["caller"])
            self.latest[row["conversation_id"]] = row["latest"]
        keys = [gone_key(k, caller) for history, caller in pairs for k in history if k is not None]
        self.gone = {
            row["key"] for row in connection.execute("select key from forgotten where key = any(%s)", [keys])
        }

    def note(self, conversation_id: int, history: History, caller: int) -> None:
        for k in history:
            if k is not None:
                self.holders[gone_key(k, caller)][conversation_id] = history.whole
        self.latest[conversation_id] = history.whole

    def find(self, said: Sequence[Message], history: History, caller: int, known_user: bool) -> Filed:
        """The conversation that `said` is."""
        for k in history:
            if k is None:
                continue
            holders = self.holders.get(gone_key(k, caller), {})
            waiting = [holder for holder, whole in holders.items() if self.latest[holder] == whole]
            if known_user and len(waiting) == 1:
                return Filed(waiting[0])
            deleted = not known_user and gone_key(k, caller) in self.gone
            # A second, different turn is an edit. After a mere greeting, it is as likely a stranger's.
            if len(holders) == 1 and not deleted and (waiting or known_user or not question_of(said).slight):
                return Filed(next(iter(holders)))
            if holders or deleted:
                whole = len(holders) < LOOKED_AT and gone_key(k, caller) not in self.gone
                return Filed(None, k, list(holders) if whole else None)
        return Filed()
