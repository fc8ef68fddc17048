"""The log of responses. It is written in batches, off the request's path, and waits out a dead database."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from strop.conversations.conversation import Assignment
from strop.conversations.records import Record
from strop.conversations.saving import save
from strop.llm import Message, content_text, without_reasoning
from strop.store import Store, key

log = logging.getLogger(__name__)

DATABASE_WAIT = 2.0
"""Seconds that a request waits for Postgres before it gets 503."""
MAX_WAITING = 10_000
MAX_REMEMBERED = 50_000
BATCH = 500


@dataclass(frozen=True)
class Served:
    id: str
    turn: Assignment
    history: int
    record: Record
    """Its first output is the answer that was sent."""
    model: str
    sharpening: str
    seconds: float


def history_key(store: Store, messages: Sequence[Message]) -> int:
    """Names a conversation up to its last answer. System text is left out, as it may change by the turn."""
    last = max((i for i, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    said = [m for m in messages[: last + 1] if m["role"] not in ("system", "developer")]
    return key(store.goal_id, *(without_reasoning(content_text(m.get("content"))) for m in said))


class Journal:
    def __init__(self, store: Store, unlogged: Callable[[], object]) -> None:
        """`unlogged` is called for each response that is given up."""
        self.store, self.unlogged = store, unlogged
        self.waiting: list[Served] = []
        self._turns: OrderedDict[int | str, Assignment] = OrderedDict()
        self._writing = threading.Lock()

    def add(self, served: Served) -> None:
        for name in (served.history, served.turn.conversation):
            self._turns[name] = served.turn
            self._turns.move_to_end(name)
        while len(self._turns) > MAX_REMEMBERED:
            self._turns.popitem(last=False)
        if len(self.waiting) < MAX_WAITING:
            self.waiting.append(served)
        else:
            self.unlogged()

    def remembered(self, name: int | str) -> Assignment | None:
        """The latest turn with this history key or conversation, if this process served it lately."""
        return self._turns.get(name)

    def stored(self, name: int | str) -> Assignment | None:
        column = "history" if isinstance(name, int) else "conversation"
        sql = f"""select conversation, versions, arms from responses
                  where {column} = %s and goal_id = %s order by created_at desc limit 1"""
        with self.store.transaction(DATABASE_WAIT) as connection:
            row = connection.execute(sql, [name, self.store.goal_id]).fetchone()
        return Assignment(**row) if row else None

    def flush(self) -> None:
        """Store every response added so far. On failure they stay, for the next call."""
        while self.waiting:
            # The wait for a connection comes first, so that callers do not wait for a dead server in turn.
            with self.store.transaction(DATABASE_WAIT) as connection, self._writing:
                batch = self.waiting[:BATCH]
                set_aside = save(self.store, [served.record for served in batch], connection).set_aside
                rows = [self._row(served) for i, served in enumerate(batch) if i not in set_aside]
                connection.execute(
                    """insert into responses
                       select id, goal_id, output_id, conversation, history, model, versions, arms,
                              sharpening, seconds
                       from json_populate_recordset(null::responses, %s::json) on conflict do nothing""",
                    [orjson.dumps(rows).decode()],
                )
                connection.commit()
                del self.waiting[: len(batch)]
            for i, reason in set_aside.items():
                self.unlogged()
                log.warning("Response %s was not stored: %s.", batch[i].id, reason)
            if len(batch) < BATCH:
                return

    def _row(self, served: Served) -> dict[str, Any]:
        prompt_id = served.record.prompt.id(self.store.goal_id)
        ids = {"goal_id": self.store.goal_id, "output_id": served.record.outputs[0].id(prompt_id)}
        return vars(served) | vars(served.turn) | ids | {"turn": None, "record": None}
