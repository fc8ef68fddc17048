"""Score each new label first and learn from it after, and weigh the result. It reads no store."""

import numpy as np
import pandas as pd

from strop.labels import Labels, outvoted_slices, served_slices, source_slices
from strop.release import MIN_GROUPS, Constraint, Evidence, wealth_since_change
from strop.reward.measure import contest, metrics
from strop.reward.online.correction import WINDOW, Correction, Terms, fit_sides
from strop.settings.gate import GateSettings

GROUPS_PER_STEP = 20
MOST_STEPS = 25
HEARD = 50
"""A slice with this many labels since the change speaks through them, and any other through its older ones."""


def sides(labels: Labels, terms: Terms, spoiled: Terms, known: np.ndarray) -> tuple[Correction, Correction]:
    """Both sides, after the `known` labels. Like every model, they leave out the test split."""
    rows = np.flatnonzero(known & (labels["split"] != "test").to_numpy())[-WINDOW:]
    return fit_sides(
        terms[rows], labels["target"].to_numpy()[rows], labels["weight"].to_numpy()[rows], spoiled
    )


def scored_in_turn(labels: Labels, terms: Terms, spoiled: Terms, new: np.ndarray) -> Labels:
    """The `new` labels that can test, each with both sides' leads from before its group was learned.

    `labels` are in order of arrival. New ones go in order of their group's hash instead, so that a file
    sorted by outcome cannot be predicted.
    """
    groups = labels["group_id"].to_numpy()
    waiting = np.unique(groups[new])
    known, testing = ~np.isin(groups, waiting), new & testing_rows(labels)
    steps = []
    for step in np.array_split(waiting, int(np.clip(len(waiting) // GROUPS_PER_STEP, 1, MOST_STEPS))):
        now = np.isin(groups, step)
        if len(rows := np.flatnonzero(now & testing)):
            ours, theirs = (side.leads(terms[rows]) for side in sides(labels, terms, spoiled, known))
            steps.append(labels.iloc[rows].assign(candidate=ours, incumbent=theirs))
        known |= now
    return pd.concat(steps) if steps else labels[:0].assign(candidate=0.0, incumbent=0.0)


def testing_rows(labels: Labels) -> np.ndarray:
    """A judge's labels train the challenger, and never test it."""
    return (labels["evidence"] & (labels["origin"] != "judge")).to_numpy() & ~labels.is_tie


def scores(scored: Labels) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = (
        metrics.correctness(scored[side].to_numpy(), scored) for side in ("candidate", "incumbent")
    )
    return ours, theirs


def standing(scored: Labels, against: str) -> tuple[Evidence, Labels]:
    """The always-valid test of all that was scored, and the labels since the challenger began to gain."""
    groups = scored["group_id"].to_numpy()
    wealth, start = wealth_since_change(np.subtract(*scores(scored)), groups)
    recent = scored[~scored["group_id"].isin(pd.unique(groups)[:start])]
    return Evidence(*scores(recent), recent["group_id"].to_numpy(), against, wealth=float(wealth[-1])), recent


def may_ask_again(labels: int, held_at: int, settings: GateSettings) -> bool:
    """A constraint that was asked every hour would sooner or later pass by luck, so it waits for growth."""
    return labels >= held_at * (1 + settings.growth)


def nobody_worse_off(recent: Labels, older: Labels) -> Constraint:
    """`older` are held-out labels from before the change. They speak for agents and raters who have been quiet."""
    both = pd.concat([recent, older]).assign(fold=np.repeat([1, 0], [len(recent), len(older)]))
    fresh = both["fold"].to_numpy() == 1
    slices, outvoted = (
        {name: rows & fresh if (rows & fresh).sum() >= HEARD else rows for name, rows in found.items()}
        for found in (served_slices(both), _outvoted(both, recent))
    )
    slices |= {name: np.pad(rows, (0, len(older))) for name, rows in source_slices(recent).items()}
    return contest.nobody_worse_off(contest.gaps(both), both, slices, outvoted)


def _outvoted(both: Labels, recent: Labels) -> dict[str, np.ndarray]:
    """The recent labels taught the challenger, so it is among them that someone may be outvoted."""
    older = len(both) - len(recent)
    return outvoted_slices(both) | {
        name: np.pad(rows, (0, older))
        for name, rows in outvoted_slices(recent).items()
        if rows.sum() >= MIN_GROUPS
    }
