"""The gate's evidence from a table of labels that two sides have scored. It reads no store and runs no model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from strop.labels import Labels, served_slices, source_slices
from strop.release import MIN_GROUPS, Change, Constraint, Evidence, judge, more_examples, none_worse
from strop.reward.measure import metrics
from strop.reward.train import folds

LENGTH_MARGIN = 0.03
"""How far a first model may be behind length alone."""
CONSTRAINT_ERROR = 0.025
# Beside pairs, a few rare thumbs down must not weigh so much that they drown the rest.
LEAST_CONTRAST = 0.16


def ranking(leads: np.ndarray, labels: Labels) -> np.ndarray:
    """A score for each label, whose mean is how often a preferred answer is ranked above another.

    A pair is right, wrong or tied. A thumb is ranked among the thumbs of its agent, origin and fold, and the
    mean of theirs is the area under the ROC curve. So knowing how often people say yes earns nothing.
    """
    scores = 0.5 + 0.5 * np.sign(leads) * np.sign(labels["target"].to_numpy() - 0.5)
    if (thumb := labels.is_thumb).any():
        peers = labels.groupby(["agent", "origin", "fold"]).ngroup().to_numpy()
        least = 0 if thumb.all() else LEAST_CONTRAST
        scores[thumb] = ranked_thumbs(leads[thumb], labels["target"].to_numpy()[thumb], peers[thumb], least)
    return scores


def ranked_thumbs(leads: np.ndarray, target: np.ndarray, peers: np.ndarray, least: float = 0) -> np.ndarray:
    """Each thumb's part in the area under the curve: how liked it is, times how high it was ranked."""
    liking, place, ideal = np.zeros((3, len(target)))
    for peer in np.unique(peers):
        rows = peers == peer
        liking[rows] = target[rows] - target[rows].mean()
        place[rows], ideal[rows] = _places(leads[rows]), _places(target[rows])
    return 0.5 + liking * place / max(2 * (liking * ideal).mean(), least, 1e-9)


def weigh(scored: Labels, trained_on: Labels, champion: str | None, alpha: float) -> Evidence:
    """`scored` has each label's `fold`, and its lead by the `candidate` and by the `incumbent`.

    People and checks decide, helped by the judge's verdict on the same pairs where `judged` has it. While they
    are too few to tell, a judge's labels can show a gain, which is then unverified.
    """
    by_judge = (scored["origin"] == "judge").to_numpy()
    independent, judged = scored[~by_judge], scored[by_judge]
    if judged.empty or (judged["group_id"].nunique() < MIN_GROUPS and len(independent)):
        return _evidence(independent, trained_on, champion)
    unverified = replace(_evidence(judged, trained_on, champion), verified=False)
    if independent["group_id"].nunique() < MIN_GROUPS:
        return unverified
    direct = replace(
        _evidence(independent, trained_on, champion, judged[judged["judged"].notna()]), chances=2
    )
    unverified = replace(unverified, chances=2)
    claimed, found = judge(unverified, alpha), direct.lead(CONSTRAINT_ERROR)
    # The judge's word stands only while people's labels leave room for half the gain that it claims.
    if (
        claimed.outcome != "better"
        or found.high < claimed.lead.mean / 2
        or judge(direct, alpha).outcome != "inconclusive"
    ):
        return direct
    return replace(
        unverified, notes={"lead by people and checks": f"{found.percent(signed=True)} points, n={found.n}"}
    )


def nobody_worse_off(gaps: np.ndarray, labels: Labels, slices: Mapping[str, np.ndarray]) -> Constraint:
    groups = labels["group_id"].to_numpy()
    changes = [
        Change(gap, group, name)
        for name, rows in slices.items()
        for gap, group in zip(gaps[rows].tolist(), groups[rows].tolist(), strict=True)
    ]
    return none_worse(changes, of="agent, source or crowd of raters")


def gaps(scored: Labels) -> np.ndarray:
    return ranking(scored["candidate"].to_numpy(), scored) - ranking(scored["incumbent"].to_numpy(), scored)


def _places(values: np.ndarray) -> np.ndarray:
    """From -0.5 for the lowest to 0.5 for the highest. Equal values share a place."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values)) - 0.5


def _evidence(
    scored: Labels, trained_on: Labels, champion: str | None, judge_only: Labels | None = None
) -> Evidence:
    ours, theirs = (ranking(scored[side].to_numpy(), scored) for side in ("candidate", "incumbent"))
    found = Evidence(
        ours,
        theirs,
        scored["group_id"].to_numpy(),
        champion or "chance",
        inflation=folds.inflation(trained_on, scored),
    )
    constraints = [_guard(scored)]
    if champion is None:
        # Fitted to these very labels, which only flatters it.
        length = ranking(metrics.baselines(scored, scored)[1], scored)
        constraints.append(_not_behind_length(replace(found, incumbent=length)))
    found = replace(found, constraints=tuple(constraints))
    if judge_only is None or judge_only.empty:
        return found
    both, unseen = pd.concat([scored, judge_only]), np.full(len(judge_only), np.nan)
    as_judged = gaps(both.assign(target=both["judged"].fillna(0.5)))
    return replace(
        found,
        candidate=np.append(ours, unseen),
        incumbent=np.append(theirs, unseen),
        groups=both["group_id"].to_numpy(),
        judged=np.where(both["judged"].notna(), as_judged, np.nan),
    )


def _guard(scored: Labels) -> Constraint:
    slices = served_slices(scored) | source_slices(scored)
    for name, rows in {
        "pairs": scored.is_pair,
        "thumbs": scored.is_thumb,
        "the labels that this very version scored": scored["fold"].to_numpy() == 0,
    }.items():
        if rows.any() and not rows.all():
            slices[name] = rows
    return nobody_worse_off(gaps(scored), scored, slices)


def _not_behind_length(against_length: Evidence) -> Constraint:
    lead = against_length.lead(CONSTRAINT_ERROR)
    passed = True if lead.low > -LENGTH_MARGIN else False if lead.high < -LENGTH_MARGIN else None
    return Constraint(
        "not behind length alone",
        passed,
        f"judging by length alone may not be {100 * LENGTH_MARGIN:.0f} points better, "
        f"and the lead over it is {lead.percent(signed=True)}",
        None
        if passed is not None
        else more_examples(lead, LENGTH_MARGIN, CONSTRAINT_ERROR, CONSTRAINT_ERROR),
    )
