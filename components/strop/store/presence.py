"""Which home this is, and which of its long jobs are still alive."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg

from strop.store.connection import Store
from strop.store.keys import key


def home_id(store: Store) -> str:
    """Eight random characters. They are in the database, so a restored backup is the same home."""
    return store.query("select id from home")[0]["id"]


@contextmanager
def alive(store: Store, name: str) -> Iterator[None]:
    """Hold a lock on a connection of its own, with no transaction open. A killed process lets go."""
    store.query("select")  # so that a server that is down gives the usual error
    with closing(psycopg.connect(store.url, autocommit=True, connect_timeout=10)) as connection:
        connection.execute("select pg_advisory_lock(%s)", [key("alive", name)])
        yield


def is_alive(store: Store, name: str) -> bool:
    return not store.query("select pg_try_advisory_xact_lock_shared(%s) as free", [key("alive", name)])[0][
        "free"
    ]
