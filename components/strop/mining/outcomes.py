"""Known outcomes of transcripts, and the ranker that is learned from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from strop.conversations import prompt_key, read_rows
from strop.errors import InputError
from strop.mining import ranker, signals
from strop.mining.archive import Stored
from strop.mining.ranker import MIN_EACH, Quality
from strop.store import Store, key

COLUMNS = ("id", "success", "task")
SUCCESS = {"true": True, "yes": True, "1": True, "1.0": True, "success": True, "pass": True}
SUCCESS |= {"false": False, "no": False, "0": False, "0.0": False, "failure": False, "fail": False}


@dataclass(frozen=True)
class Outcome:
    failed: bool
    task: str
    """Names the task, so that attempts at one task stay in one fold. Without it, the first message does."""


@dataclass(frozen=True)
class Learned:
    labelled: int
    ranker: Quality
    """Cross-validated by task."""
    signals: Quality
    kept: bool
    """Whether the ranker ordered held-out transcripts better than the signals, and so is used from now on."""


def read_outcomes(path: Path) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for number, row in read_rows(path, COLUMNS):
        name, written, task = ("" if row.get(c) is None else str(row[c]).strip() for c in COLUMNS)
        if not name or written.lower() not in SUCCESS:
            raise InputError(f"{path}, row {number}: it needs an `id`, and `success` as true or false.")
        outcome = Outcome(not SUCCESS[written.lower()], task)
        if outcomes.setdefault(name, outcome).failed != outcome.failed:
            raise InputError(f"{path}, row {number}: an earlier row gives {name} the other outcome.")
    return outcomes


def labels(stored: Sequence[Stored], outcomes: dict[str, Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each transcript failed, and its group."""
    known = [(outcomes[each.transcript.name], each.transcript) for each in stored]
    groups = [key(outcome.task) if outcome.task else prompt_key(found.task) for outcome, found in known]
    return np.array([outcome.failed for outcome, _ in known], dtype=bool), np.array(groups)


def learn(store: Store, stored: Sequence[Stored], outcomes: dict[str, Outcome]) -> Learned:
    known = [each for each in stored if each.transcript.name in outcomes]
    failed, groups = labels(known, outcomes)
    failures, successes = len(set(groups[failed])), len(set(groups[~failed]))
    if min(failures, successes) < MIN_EACH:
        raise InputError(
            f"The outcomes match {len(known)} transcripts by id, with failures on {failures} tasks and "
            f"successes on {successes}. A ranker needs {MIN_EACH} of each."
        )
    from sklearn.metrics import roc_auc_score

    settings = store.settings.mining
    identity, rows = ranker.feature_rows(store, known)
    scores, flagged = ranker.cross_validate(rows, failed, groups, settings.precision)
    plain = np.array([signals.suspicion(each.findings) for each in known])
    kept = bool(roc_auc_score(failed, scores) > roc_auc_score(failed, plain))
    ranker.save_ranker(
        store, ranker.fit(identity, rows, failed, groups, settings.precision) if kept else None
    )
    unlearned = ranker.quality(plain >= settings.threshold, failed, groups)
    return Learned(len(known), ranker.quality(flagged, failed, groups), unlearned, kept)
