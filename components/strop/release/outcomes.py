"""What a piece of work came to, for whoever started it to show."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from strop.release import assets, ledger
from strop.release.verdict import Verdict
from strop.store import Store


@dataclass(frozen=True)
class Outcome:
    name: str
    """One word, such as `Skipped`."""
    message: str


@dataclass(frozen=True)
class Judged:
    """One pass through the gate, and what has become of it."""

    goal: str
    asset: str
    kind: assets.Kind
    version: int
    champion: int | None
    verdict: Verdict
    proposal: int | None
    status: str | None
    """The proposal's."""


_watchers: ContextVar[tuple[list[Outcome | int], ...]] = ContextVar("watchers", default=())


@contextmanager
def watching() -> Iterator[list[Outcome | int]]:
    """Collect what is noted inside, by inner watchers too."""
    noted: list[Outcome | int] = []
    token = _watchers.set((*_watchers.get(), noted))
    try:
        yield noted
    finally:
        _watchers.reset(token)


def note(outcome: Outcome | int) -> None:
    """Tell the watchers of an outcome, or of an attempt at the gate by its id."""
    for noted in _watchers.get():
        noted.append(outcome)


def judged(store: Store, attempt_id: int) -> Judged:
    (row,) = store.query(
        """select goals.name as goal, assets.name as asset, kind, version, attempts.champion, verdict,
                  proposals.id as proposal, status
           from attempts left join proposals on attempts.id = attempt_id
           join assets on assets.id = asset_id join goals on goals.id = goal_id where attempts.id = %s""",
        [attempt_id],
    )
    verdict = ledger.VERDICT.validate_python(row.pop("verdict"))
    return Judged(**row, verdict=verdict)


def attempt_of(store: Store, proposal: int) -> int:
    return store.query("select attempt_id from proposals where id = %s", [proposal])[0]["attempt_id"]
