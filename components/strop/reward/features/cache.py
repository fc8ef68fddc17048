"""Vectors in pgvector, by the hash of the text and the identity of what made them."""

import struct
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from pgvector import HalfVector
from psycopg.rows import tuple_row

from strop.store import Store, key

Item = TypeVar("Item", str, tuple[str, str])
# A halfvec on the wire: its length, two spare bytes, then big-endian half floats.
HEADER = struct.Struct(">hh")
WIRE = ">f2"
MAX_WIDTH = 16_000
"""The most numbers that pgvector holds in one vector."""


def cached(
    cache: Store | None,
    identity: str,
    items: Sequence[Item],
    prompts: Sequence[str],
    compute: Callable[[list[Item]], np.ndarray],
) -> np.ndarray:
    """A vector for each item, computing each distinct one at most once. One that fails is all NaN, and not kept.

    `prompts` says whose each item is, so that deleting a prompt can find its vectors.
    """
    owners = dict(zip(items, prompts, strict=True))
    keys = {item: key(item) if isinstance(item, str) else key(*item) for item in owners}
    found = read(cache, key(identity), list(keys.values())) if cache else {}
    if missing := [item for item, k in keys.items() if k not in found]:
        # Rounded here, so that a vector is the same fresh as from the cache.
        fresh = compute(missing).astype(np.float16)
        finite = np.isfinite(fresh).all(1)
        fresh[~finite] = np.nan
        found |= {keys[item]: vector for item, vector in zip(missing, fresh, strict=True)}
        if cache:
            good = [missing[i] for i in np.flatnonzero(finite)]
            write(cache, key(identity), [(keys[item], key(owners[item]), found[keys[item]]) for item in good])
    return np.stack([found[keys[item]] for item in items], dtype=np.float16)


def missing(store: Store, identity: str, examples: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    found = read(store, key(identity), [key(*example) for example in examples])
    return [example for example in examples if key(*example) not in found]


def read(store: Store, model: int, keys: list[int]) -> dict[int, np.ndarray]:
    sql = """select k, halfvec_send(vector) as vector from unnest(%b::bigint[]) k,
             lateral (select vector from features where key = k and model = %s limit 1) found"""
    with store.transaction() as connection, connection.cursor(binary=True, row_factory=tuple_row) as cursor:
        return {k: decoded(vector) for k, vector in cursor.execute(sql, [keys, model]).fetchall()}


def versions(store: Store, text_key: int) -> dict[int, np.ndarray]:
    """What each model made of one text."""
    sql = "select model, halfvec_send(vector) as vector from features where key = %s"
    return {row["model"]: decoded(row["vector"]) for row in store.query(sql, [text_key])}


def nearest(store: Store, model: int, keys: list[int], vector: np.ndarray, count: int) -> list[int]:
    """Those of `keys` whose vectors are most like this one, the closest first."""
    sql = (
        "select key from features where key = any(%s) and model = %s order by vector <=> %s::halfvec limit %s"
    )
    return [row["key"] for row in store.query(sql, [keys, model, HalfVector(vector).to_text(), count])]


def write(store: Store, model: int, rows: list[tuple[int, int, np.ndarray]]) -> None:
    """Store (key, prompt key, vector) rows. Another process may be storing the same ones."""
    with store.transaction() as connection, connection.cursor() as cursor:
        cursor.execute("create temporary table if not exists fresh (like features including storage)")
        with cursor.copy("copy fresh from stdin (format binary)") as copy:
            copy.set_types(["int8", "int8", "int8", "bytea"])
            for k, owner, vector in rows:
                copy.write_row((k, model, owner, HEADER.pack(len(vector), 0) + vector.astype(WIRE).tobytes()))
        cursor.execute("insert into features select * from fresh order by key on conflict do nothing")
        cursor.execute("truncate fresh")


def decoded(wire: bytes) -> np.ndarray:
    return np.frombuffer(wire, WIRE, offset=HEADER.size)
