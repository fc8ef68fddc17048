"""Write many rows in one statement."""

from collections.abc import Mapping
from typing import Any

import orjson

from strop.store.connection import Connection


def insert_rows(
    connection: Connection,
    table: str,
    columns: str,
    rows: Mapping[int, tuple[Any, ...]],
    on_repeat: str = "do nothing",
) -> list[int]:
    """Insert rows given by id, and return the ids of those that were new or changed.

    `columns` has each name with its type, `id` first. Rows go in the order of their ids, so writers cannot deadlock.
    """
    if not rows:
        return []
    names = [column.split()[0] for column in columns.split(", ")]
    document = orjson.dumps([dict(zip(names, (k, *row), strict=True)) for k, row in sorted(rows.items())])
    sql = f"""with done as (insert into {table} ({", ".join(names)})
                            select * from json_to_recordset(%s::json) as given ({columns})
                            on conflict (id) {on_repeat} returning id)
              select array(select id from done) as ids"""
    (row,) = connection.execute(sql, [document.decode()], binary=True)
    return row["ids"]
