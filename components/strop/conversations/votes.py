"""Ratings and pairs as rows: which vote is which, and what a repeated one may change."""

from hashlib import file_digest
from pathlib import Path
from typing import Any

from strop.conversations.records import Record
from strop.store import Connection, insert_rows, key

FLIPPED = {"a": "b", "b": "a", "tie": "tie"}
SHARES_OF_A = {"a": 1.0, "b": 0.0, "tie": 0.5}
SHARE_OF_A = "case preferred when 'a' then 1 when 'b' then 0 else 0.5 end"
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


FINISH = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
STAGED = {
    **dict.fromkeys(("record", "occasion", "base", "first", "second"), "int8"),
    **{"value": "float8", "evidence": "bool", "given_at": "timestamptz"},
    **dict.fromkeys(("kind", "origin", "rater", "source"), "text"),
}

Vote = tuple[int, int, int, str, Any]
"""Its id, its output, a pair's second output or 0, its kind, and the number or the side that was given."""


class Votes:
    def __init__(self) -> None:
        self.rows: dict[str, dict[int, tuple[Any, ...]]] = {table: {} for table in TABLES}

    def add(self, record: Record, output_ids: list[int]) -> list[int]:
        """Queue a record's votes, and return their ids."""
        ids = []
        label = (record.origin, record.rater, record.evidence, record.source)
        for vote_id, first, second, kind, value in _votes(record, output_ids):
            ids.append(vote_id)
            self.rows["pairs" if second else "ratings"][vote_id] = (first, second or kind, value, *label)
        return ids

    def write(self, connection: Connection) -> set[int]:
        """Write the queued votes, and return the ids of those that were new or changed."""
        return {
            changed
            for table, (columns, on_repeat) in TABLES.items()
            for changed in insert_rows(connection, table, columns, self.rows[table], on_repeat)
        }


class FileVotes(Votes):
    """A file's votes. They wait in Postgres until it ends, since what one row means depends on the others."""

    def __init__(self) -> None:
        self.queued: list[tuple[Any, ...]] = []
        self.records = 0
        self.about: dict[str, int | None] = dict.fromkeys(("file", "digest", "saved"))

    def open(self, path: Path) -> None:
        """Note which file it is, by its path and by its contents."""
        with path.open("rb") as file:
            digest = key(file_digest(file, "sha256").hexdigest())
        self.about = {"file": key(path.resolve()), "digest": digest, "saved": int(path.stat().st_mtime)}

    def add(self, record: Record, output_ids: list[int]) -> list[int]:
        self.records += 1
        occasion = key(record.occasion) if record.occasion else 0
        for base, first, second, kind, value in _votes(record, output_ids):
            self.queued.append(
                (self.records, occasion, base, first, second, SHARES_OF_A.get(value, value), record.evidence)  # noqa: RUF005
                + (record.at, kind, record.origin, record.rater, record.source)
            )
        return []

    def write(self, connection: Connection) -> set[int]:
        columns = ", ".join(map(" ".join, STAGED.items()))
        connection.execute(f"create temporary table if not exists staged ({columns}) on commit drop")
        with connection.cursor().copy("copy staged from stdin (format binary)") as copy:
            copy.set_types(list(STAGED.values()))
            for row in self.queued:
                copy.write_row(row)
        self.queued = []
        return set()

    def finish(self, connection: Connection) -> int:
        """Store them. Returns how many of the records had a vote that was new or changed."""
        (row,) = connection.execute(FINISH, self.about, prepare=False)
        connection.execute("truncate staged")
        return int(row["count"])


def _votes(record: Record, output_ids: list[int]) -> list[Vote]:
    found: list[Vote] = []
    for output_id, output in zip(output_ids, record.outputs, strict=True):
        for kind, value in (("score", output.score), ("thumb", output.thumb)):
            if value is not None:
                vote_id = key(output_id, kind, record.origin, record.rater or float(value))
                found.append((vote_id, output_id, 0, kind, float(value)))
    if record.preferred:
        a, b = sorted(output_ids[:2])
        preferred = record.preferred if a == output_ids[0] else FLIPPED[record.preferred]
        found.append((key(a, b, record.origin, record.rater or preferred), a, b, "pair", preferred))
    return found
