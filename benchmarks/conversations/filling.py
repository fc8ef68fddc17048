"""The shop's traffic as the endpoint logs it, without the HTTP in between, and a quick way to have much of it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from benchmarks import traffic
from strop.conversations import Assignment, Conversation, Feedback, Opinion, Response, save_conversations
from strop.store import Connection, Row, Store, key

LOGGED = 15_625
"""Messages that are really logged. Six doublings make a million of them."""
TABLES = ["conversations", "messages", "contexts", "prompts", "outputs", "ratings", "responses", "feedback"]
TABLES += ["splits", "askings"]
# The columns in which a copy must differ from its original.
OWN = {"id", "conversation_id", "response_id", "prompt_id", "output_id", "key", "subject"}
OWN |= {"conversation", "name", "end_user", "caller", "history", "tail"}


def served(held: traffic.Conversation, passages: int = 1) -> Iterator[Conversation]:
    """Each request of a conversation, with its answer and any thumb."""
    for turn, exchange in enumerate(traffic.play(held, traffic.assistant, passages=passages)):
        messages: Any = (*exchange.request["messages"], exchange.message)
        feedback: tuple[Opinion, ...] = ()
        if exchange.feedback:
            feedback = (Feedback(response_id="", **exchange.feedback).opinion(),)
        response = Response(
            len(messages) - 1,
            f"chatcmpl-{key(held.id, turn) % 2**64:016x}",
            held.at + timedelta(seconds=40 * turn),
            "scripted",
            held.options,
            finish="stop",
            feedback=feedback,
            turn=Assignment(held.id, {}, {}),
        )
        yield Conversation(messages, (response,), held.id, held.user)


def requests(days: int, seed: int = 0, passages: int = 1) -> Iterator[Conversation]:
    """Traffic that ends today. Another seed gives other conversations and other users."""
    shift = datetime.now(UTC) - traffic.callers.FIRST_DAY - timedelta(days=days)
    for held in traffic.conversations(days, seed=seed):
        yield from served(replace(held, at=held.at + shift, user=f"{held.user}-{seed}"), passages)


def count_messages(store: Store) -> int:
    return store.query("select count(*) from messages")[0]["count"]


def fill(store: Store, messages: int) -> None:
    """Give a store at least this many messages. Past `LOGGED`, it is doubled with older copies of all it holds."""
    if not count_messages(store):
        wanted = min(messages, LOGGED)
        coming = islice(requests(1 + wanted // 1050), wanted // 2 + 1)
        while batch := list(islice(coming, 500)):
            save_conversations(store, batch, source="served")
    if (stored := count_messages(store)) < messages:
        with store.transaction() as connection:
            # Foreign keys are not checked, and indexes are built once at the end.
            connection.execute("set local session_replication_role = replica")
            connection.execute("set local maintenance_work_mem = '512MB'")
            indexes = connection.execute(
                """select indexname, indexdef from pg_indexes
                   where schemaname = 'strop' and tablename = any(%s) and indexdef not like '%%UNIQUE%%'""",
                [TABLES],
            ).fetchall()
            connection.execute(f"drop index {', '.join(index['indexname'] for index in indexes)}")
            while stored < messages:
                _double(connection, key(stored) >> 1)
                stored *= 2
            for index in indexes:
                connection.execute(index["indexdef"])
    store.query("analyze")


def _double(connection: Connection, mask: int) -> None:
    (span,) = connection.execute("select (now() - min(started_at))::text as time from conversations")

    def changed(column: Row) -> str:
        name, kind = column["column_name"], column["udt_name"]
        if kind == "timestamptz":
            return f"{name} - interval '{span['time']}'"
        if name not in OWN:
            return name
        return f"{name} # ({mask})" if kind == "int8" else f"{name} || '-{mask % 16**4:x}'"

    for table in TABLES:
        columns = connection.execute(
            """select column_name, udt_name from information_schema.columns
               where (table_schema, table_name, is_identity, is_generated) = ('strop', %s, 'NO', 'NEVER')""",
            [table],
        ).fetchall()
        names = ", ".join(column["column_name"] for column in columns)
        connection.execute(
            f"insert into {table} ({names}) select {', '.join(map(changed, columns))} from {table}"
        )
