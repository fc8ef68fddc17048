"""Import files and co_ai databases, in bounded memory. An import that fails stores nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from strop.conversations import Layout, Record, Unreadable, read_co_ai, save, scan_records
from strop.errors import InputError
from strop.progress import progress
from strop.store import Connection, Store, lock

BATCH_RECORDS = 5000
BATCH_CHARACTERS = 8_000_000
MAX_REASONS = 100

Found = tuple[str, int, list[Record] | Unreadable]
"""The goal, the row's number, and what the row held."""


@dataclass
class Imported:
    """Counts of labels and outputs as given: one for each row, or for each rater's vote in it."""

    imported: int = 0
    duplicates: int = 0
    rejected: int = 0
    reasons: list[str] = field(default_factory=list)
    goals: set[str] = field(default_factory=set)

    def reject(self, reason: str) -> None:
        self.rejected += 1
        if len(self.reasons) < MAX_REASONS:
            self.reasons.append(reason)


def import_sources(
    store: Store, sources: Sequence[str | Path], layout: Layout | None = None, keep_goals: bool = False
) -> Imported:
    """Store files, or co_ai databases given by URL, in the store's goal or with `keep_goals` in their own."""
    tally = Imported()
    goal = store.settings.goal
    with store.transaction() as connection:
        lock(connection, "import")
        for source in sources:
            found: Iterable[Found]
            if str(source).startswith(("postgres://", "postgresql://")):
                name, rows = "the co_ai database", enumerate(read_co_ai(str(source)), 1)
                found = ((own if own and keep_goals else goal, n, [record]) for n, (own, record) in rows)
            else:
                name = str(source)
                found = ((goal, *row) for row in scan_records(Path(source), layout or Layout()))
            _import(store, connection, name, found, tally)
    if tally.imported >= BATCH_RECORDS:
        store.query("analyze prompts, outputs, ratings, pairs")
    return tally


def _import(store: Store, connection: Connection, name: str, found: Iterable[Found], total: Imported) -> None:
    own = Imported()
    for goal, batch in progress(_batches(name, found, own), f"Importing {Path(name).name}"):
        saved = save(store.changed(goal=goal), [record for _, record in batch], connection)
        own.imported += saved.added
        own.duplicates += saved.duplicates
        total.goals.add(goal)
        for position, reason in saved.set_aside.items():
            own.reject(f"{name}, row {batch[position][0]}: {reason}")
    if not own.imported + own.duplicates:
        raise InputError(
            f"{own.reasons[0]}. Nothing was imported." if own.reasons else f"{name} has no rows."
        )
    total.imported += own.imported
    total.duplicates += own.duplicates
    total.rejected += own.rejected
    total.reasons = (total.reasons + own.reasons)[:MAX_REASONS]


def _batches(
    name: str, found: Iterable[Found], tally: Imported
) -> Iterator[tuple[str, list[tuple[int, Record]]]]:
    batch: list[tuple[int, Record]] = []
    size, batch_goal = 0, ""
    for goal, number, records in found:
        if isinstance(records, Unreadable):
            tally.reject(f"{name}, row {number}: {records.reason}")
            continue
        if batch and (goal != batch_goal or len(batch) >= BATCH_RECORDS or size >= BATCH_CHARACTERS):
            yield batch_goal, batch
            batch, size = [], 0
        batch_goal = goal
        for record in records:
            batch.append((number, record))
            size += len(record.prompt.text) + sum(len(output.text) for output in record.outputs)
    if batch:
        yield batch_goal, batch
