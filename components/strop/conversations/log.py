"""The log of served responses. Each waits in a file until it is stored, so a kill or a dead database loses none."""

import json
import logging
import secrets
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psycopg
from filelock import FileLock

from strop.conversations.conversation import Assignment, Conversation, Response
from strop.conversations.filing import history_key
from strop.conversations.packing import storable
from strop.conversations.records import Output, kept
from strop.conversations.splits import settle
from strop.conversations.writing import save_conversations
from strop.store import Connection, Store, key

log = logging.getLogger(__name__)

DATABASE_WAIT = 2.0
"""Seconds that a request waits for Postgres before it gets 503."""
MAX_WAITING_BYTES = 2**30
MAX_REMEMBERED = 50_000
BATCH = 500
BATCH_BYTES = 2**24
ABANDONED = 5
"""Seconds."""
BLOCK = 4096
"""The least room that a file takes."""


class Journal:
    def __init__(self, store: Store, unlogged: Callable[[], object] = lambda: None) -> None:
        """`unlogged` is called for each response that is given up."""
        self.store, self.unlogged = store, unlogged
        # A home may be pointed at another database, which must not get this one's responses.
        place = psycopg.conninfo.conninfo_to_dict(store.settings.database_url or "")
        own = key(store.goal_id, place.get("host"), place.get("dbname"))
        self.folder = store.settings.folder("journal") / f"{own % 2**64:016x}"
        self.folder.mkdir(0o700, exist_ok=True)
        self._bytes = 0
        for path in self.folder.glob("*.*"):
            # Another process may be storing these. A partial file that is old was left by a kill.
            with suppress(FileNotFoundError):
                if path.suffix == ".partial" and path.stat().st_mtime < time.time() - ABANDONED:
                    path.unlink()
                self._bytes += path.stat().st_size + BLOCK
        self._turns: OrderedDict[int | str, Assignment] = OrderedDict()

    @property
    def waiting(self) -> list[Path]:
        """The files of responses that are not yet stored, oldest first. Any process may have written them."""
        return sorted(self.folder.glob("*.json"), key=str)

    def add(self, served: Conversation) -> None:
        """Take one request and its answer. Once this returns, the process may die."""
        (response,) = served.responses or ()
        served = replace(
            served, messages=tuple(map(kept, served.messages)), at=served.at or datetime.now(UTC)
        )
        for name in (history_key(self.store, served.messages), response.turn.conversation):
            self._turns[name] = response.turn
            self._turns.move_to_end(name)
        while len(self._turns) > MAX_REMEMBERED:
            self._turns.popitem(last=False)
        content = json.dumps(served, default=_plain).encode()
        partial = self.folder / f"{time.time_ns()}-{secrets.token_hex(4)}.partial"
        try:
            if self._bytes + len(content) > MAX_WAITING_BYTES:
                raise OSError("too many are waiting for Postgres")
            partial.write_bytes(content)
            partial.rename(partial.with_suffix(".json"))
            self._bytes += len(content) + BLOCK
        except OSError as error:
            partial.unlink(missing_ok=True)
            self._give_up(response.id, error)

    def remembered(self, name: int | str) -> Assignment | None:
        """The latest turn with this history key or conversation, if this process served it lately."""
        return self._turns.get(name)

    def stored(self, name: int | str) -> Assignment | None:
        column = "history" if isinstance(name, int) else "conversation"
        sql = f"""select conversation, versions, arms from responses
                  where {column} = %s and goal_id = %s and conversation <> '' order by created_at desc limit 1"""
        with self.store.transaction(DATABASE_WAIT) as connection:
            wanted = name if isinstance(name, int) else storable(name)
            row = connection.execute(sql, [wanted, self.store.goal_id]).fetchone()
        return Assignment(**row) if row else None

    def flush(self) -> None:
        """Store every response added so far. On failure they stay, for the next call."""
        waiting = deque(self.waiting)
        if not waiting:
            self._bytes = 0
        while waiting:
            # The wait for a connection comes first, so that callers do not wait for a dead server in turn.
            with self.store.transaction(DATABASE_WAIT) as connection, FileLock(self.folder / "lock"):
                batch: dict[Path, bytes] = {}
                size = 0
                while waiting and len(batch) < BATCH and size < BATCH_BYTES:
                    if (path := waiting.popleft()).exists():
                        batch[path] = path.read_bytes()
                        size += len(batch[path]) + BLOCK
                self._write(connection, list(batch.values()))
                settle(connection)
                connection.commit()
                for path in batch:
                    path.unlink()
                self._bytes = max(0, self._bytes - size)

    def _write(self, connection: Connection, batch: Sequence[bytes]) -> None:
        """One that can never be stored, such as a file cut short by a power cut, does not hold up the rest."""
        connection.execute("savepoint batch")
        try:
            save_conversations(self.store, [_served(content) for content in batch], connection, "served")
        except (ValueError, TypeError, AttributeError, RecursionError, psycopg.DataError) as error:
            connection.execute("rollback to savepoint batch")
            if len(batch) == 1:
                self._give_up("from the journal", type(error).__name__)
            else:
                self._write(connection, batch[: len(batch) // 2])
                self._write(connection, batch[len(batch) // 2 :])

    def _give_up(self, name: str, cause: object) -> None:
        self.unlogged()
        log.warning("Response %s was not stored: %s.", name, cause)


def _plain(value: Any) -> Any:
    if isinstance(value, Output):
        return value.text, value.source
    return value.isoformat() if isinstance(value, datetime) else vars(value)


def _served(content: bytes) -> Conversation:
    fields = json.loads(content)
    (given,) = fields["responses"]
    rivals = tuple(Output(storable(text), source) for text, source in given["rivals"])
    at = datetime.fromisoformat(given["at"] or fields["at"])
    response = Response(**given | {"at": at, "turn": Assignment(**given["turn"]), "rivals": rivals})
    return Conversation(**fields | {"at": at, "responses": (response,)})
