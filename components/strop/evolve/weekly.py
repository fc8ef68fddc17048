"""Which texts to evolve next: the served prompt if callers complain, and the files that fail most."""

import logging
from collections.abc import Sequence
from pathlib import Path

from strop.errors import InputError
from strop.evolve.examples.served import served_start
from strop.evolve.examples.sources import failures_of
from strop.evolve.submission import starting_point
from strop.mining import Complaint, archive
from strop.release import ledger, texts, trials
from strop.store import Store

log = logging.getLogger(__name__)

FEWEST_COMPLAINTS = 3


def served_prompt_is_due(store: Store, complaints: Sequence[Complaint]) -> bool:
    """Complaints count since it was last at the gate, and not while its proposal waits or it is on trial."""
    settings = store.settings
    if not (complaints and settings.evolve.served and settings.chat.configured):
        return False
    name = served_start(store).name
    last = texts.last_attempt(store, name)
    busy = trials.running(store, name) or any(proposal.asset == name for proposal in ledger.pending(store))
    return not busy and sum(not last or each.response.at > last for each in complaints) >= FEWEST_COMPLAINTS


def failing_texts(store: Store) -> list[Path]:
    """Among `evolve.texts`. Failures count since a text was last at the gate, and not while its proposal waits."""
    paths = [path.expanduser() for path in store.settings.evolve.texts]
    files = [file for path in paths for file in (sorted(path.rglob("SKILL.md")) if path.is_dir() else [path])]
    waiting = {proposal.asset for proposal in ledger.pending(store)}
    counts: dict[Path, int] = {}
    stored = archive.stored(store) if files else []
    for file in files:
        try:
            target = starting_point(store, file).target
        except InputError as error:
            log.warning("%s", error)
            continue
        last = texts.last_attempt(store, target.name)
        recent = [each for each in stored if not last or each.read_at > last]
        if target.name not in waiting and (count := failures_of(recent, target)):
            counts[file] = count
    return sorted(counts, key=lambda file: -counts[file])
