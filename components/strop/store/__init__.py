"""Postgres with pgvector: the one source of truth."""

from strop.store.connection import Connection, Row, Store, open_store
from strop.store.keys import key

__all__ = ["Connection", "Row", "Store", "key", "open_store"]
