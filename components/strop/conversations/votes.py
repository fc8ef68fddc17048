"""Ratings and pairs as rows: which vote is which, and what a repeated one may change."""

from typing import Any

from strop.conversations.records import Record
from strop.store import Connection, insert_rows, key

FLIPPED = {"a": "b", "b": "a", "tie": "tie"}
LABEL_COLUMNS = "origin text, rater text, evidence bool, source text"

# For each table: the columns written, and what a repeat may change.
TABLES = {
    "ratings": (
        f"id int8, output_id int8, kind text, value float8, {LABEL_COLUMNS}",
        "do update set value = excluded.value, labelled_at = now() where ratings.value <> excluded.value",
    ),
    "pairs": (
        f"id int8, output_a int8, output_b int8, preferred text, {LABEL_COLUMNS}",
        "do update set preferred = excluded.preferred, labelled_at = now() "
        "where pairs.preferred <> excluded.preferred",
    ),
}


class Votes:
    def __init__(self) -> None:
        self.rows: dict[str, dict[int, tuple[Any, ...]]] = {table: {} for table in TABLES}

    def add(self, record: Record, output_ids: list[int]) -> list[int]:
        """Queue a record's votes, and return their ids."""
        ids = []
        label = (record.origin, record.rater, record.evidence, record.source)
        for output_id, output in zip(output_ids, record.outputs, strict=True):
            for kind, value in (("score", output.score), ("thumb", output.thumb)):
                if value is not None:
                    ids.append(key(output_id, kind, record.origin, record.rater or float(value)))
                    self.rows["ratings"][ids[-1]] = (output_id, kind, float(value), *label)
        if record.preferred:
            a, b = sorted(output_ids[:2])
            preferred = record.preferred if a == output_ids[0] else FLIPPED[record.preferred]
            ids.append(key(a, b, record.origin, record.rater or preferred))
            self.rows["pairs"][ids[-1]] = (a, b, preferred, *label)
        return ids

    def write(self, connection: Connection) -> set[int]:
        """Write the queued votes, and return the ids of those that were new or changed."""
        return {
            changed
            for table, (columns, on_repeat) in TABLES.items()
            for changed in insert_rows(connection, table, columns, self.rows[table], on_repeat)
        }
