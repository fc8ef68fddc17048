"""The room that long conversations take in Postgres, beside their text."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.traffic import INSTRUCTIONS, shop
from strop.conversations import Assignment, Conversation, Response, save_conversations
from strop.store import Store, key


@dataclass(frozen=True)
class Room:
    text: int
    """Bytes of each message once, and of the system prompt once."""
    stored: int
    """What the tables and their indexes grew by."""


def room_for_turns(store: Store, turns: int, conversations: int, sentences: list[str] | None = None) -> Room:
    """Each turn is logged as its own request, with the whole history and the time in its system prompt."""
    chance, before, text = random.Random(0), _size(store), 0
    sentences = sentences or [
        *shop.ASIDES,
        *(shop.Fact(p, t).stated() for p in shop.PRODUCTS for t in shop.TOPICS),
    ]

    def words(length: int) -> str:
        said = ""
        while len(said) < length:
            said += f"{chance.choice(sentences)} "
        return said

    for number in range(conversations):
        history: list[Any] = []
        requests, name = [], f"long-{number}"
        for turn in range(turns):
            now = datetime.now(UTC) + timedelta(seconds=40 * turn)
            system: Any = {"role": "system", "content": f"{INSTRUCTIONS}\n\nIt is {now:%d %B %Y, %H:%M:%S}."}
            history += [
                {"role": "user", "content": words(200)},
                {"role": "assistant", "content": words(1100)},
            ]
            response = Response(
                len(history),
                f"chatcmpl-{key(name, turn) % 2**96:024x}",
                now,
                "scripted",
                turn=Assignment(name, {}, {}),
            )
            requests.append(Conversation((system, *history), (response,), name))
        for start in range(0, turns, 10):
            save_conversations(store, requests[start : start + 10], source="served")
        text += sum(len(message["content"].encode()) for message in (system, *history))
    return Room(text, _size(store) - before)


def _size(store: Store) -> int:
    sql = """select sum(pg_total_relation_size(oid))::int8 as size from pg_class
             where relnamespace = 'strop'::regnamespace and relkind = 'r'"""
    return store.query(sql)[0]["size"]
