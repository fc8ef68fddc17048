"""The gate's evidence from a table of labels that two sides have scored. It reads no store and runs no model."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from strop.labels import Labels, outvoted_slices, served_slices, source_slices
from strop.release import (
    MIN_GROUPS,
    Change,
    Constraint,
    Evidence,
    Supply,
    estimate,
    judge,
    more_examples,
    none_worse,
)
from strop.reward.measure import metrics
from strop.reward.train import folds

LENGTH_MARGIN = 0.03
"""How far a first model may be behind length alone."""
CONSTRAINT_ERROR = 0.025
# Beside pairs, a few rare thumbs down must not weigh so much that they drown the rest.
LEAST_CONTRAST = 0.16
OUTVOTED_MARGIN, OUTVOTED_ERROR = 0.05, 0.16
"""Those who are outvoted must be within this margin of where they were, by one standard error."""
TRUSTED_SHARE, TRUSTED_GROUPS = 0.8, 100
"""With this many groups, a test keeps this share of the error from the less trusted ones after it."""


def ranking(leads: np.ndarray, labels: Labels) -> np.ndarray:
    """A score for each label, whose mean is how often a preferred answer is ranked above another.

    A pair is right, wrong or tied. A thumb is ranked among the thumbs of its agent, origin and fold, and the
    mean of theirs is the area under the ROC curve. So knowing how often people say yes earns nothing.
    """
    scores = 0.5 + 0.5 * np.sign(leads) * np.sign(labels["target"].to_numpy() - 0.5)
    if (thumb := labels.is_thumb).any():
        codes = [pd.factorize(labels[name])[0] for name in ("agent", "origin", "fold")]
        peers = np.ravel_multi_index(codes, [code.max() + 1 for code in codes])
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
    """`scored` has each label's `fold`, its lead by the `candidate` and by the `incumbent`, and `judged`.

    People's labels are asked first, so that no number of a program's can drown them. While they cannot tell,
    the labels of checks join them. After that a judge's labels can show a gain, which is then unverified.
    """
    origin, decided = scored["origin"].to_numpy(), ~scored.is_tie
    by_judge = origin == "judge"
    tiers = _tiers(scored, [decided & rows for rows in (origin == "people", ~by_judge, by_judge)])
    tests = [
        replace(_evidence(scored, rows, trained_on, champion), chances=1 / share) for rows, share in tiers
    ]
    if len(tests) == 1:
        return tests[0]
    verdicts = [judge(test, alpha) for test in tests]
    for test, verdict in zip(tests, verdicts, strict=True):
        if test.verified and verdict.outcome != "inconclusive":
            return test
    if not tests[-1].verified:
        found = tests[-2].lead(CONSTRAINT_ERROR)
        tests[-1].notes["lead by people and checks"] = f"{found.percent(signed=True)} points, n={found.n}"
        # The judge's word stands only while the others' labels leave room for half the gain that it claims.
        if verdicts[-1].outcome == "better" and found.high >= verdicts[-1].lead.mean / 2:
            return tests[-1]
    nearest = [
        (verdict.more_needed or np.inf, place) for place, verdict in enumerate(verdicts) if verdict.verified
    ]
    return tests[min(nearest)[1]]


def nobody_worse_off(
    gaps: np.ndarray, labels: Labels, slices: Mapping[str, np.ndarray], outvoted: Mapping[str, np.ndarray]
) -> Constraint:
    """It fails if a slice is clearly worse. The outvoted are too few for that, so it waits while they may be."""
    groups = labels["group_id"].to_numpy()
    changes = [
        Change(gap, group, name)
        for name, rows in slices.items()
        for gap, group in zip(gaps[rows].tolist(), groups[rows].tolist(), strict=True)
    ]
    found = none_worse(changes, of="agent, source or crowd of raters")
    for name, rows in outvoted.items():
        lead = estimate(gaps[rows], groups[rows], OUTVOTED_ERROR, (-1, 1))
        if found.passed and lead.groups >= MIN_GROUPS and lead.low <= -OUTVOTED_MARGIN:
            detail = (
                f"{name} may be worse off ({100 * lead.mean:+.0f} points, n={lead.n}), and need more labels"
            )
            more = more_examples(lead, OUTVOTED_MARGIN, OUTVOTED_ERROR)
            return replace(found, passed=None, detail=detail, more_needed=more and more * len(gaps) // lead.n)
    return found


def gaps(scored: Labels) -> np.ndarray:
    return ranking(scored["candidate"].to_numpy(), scored) - ranking(scored["incumbent"].to_numpy(), scored)


def _places(values: np.ndarray) -> np.ndarray:
    """From -0.5 for the lowest to 0.5 for the highest. Equal values share a place."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values)) - 0.5


def _tiers(scored: Labels, tiers: list[np.ndarray]) -> list[tuple[np.ndarray, float]]:
    """The rows of each test that is worth making, and its share of the error. Only counts decide that."""
    groups = scored["group_id"].to_numpy()
    people, independent, judged = tiers

    def size(rows: np.ndarray) -> int:
        return len(np.unique(groups[rows]))

    apart = min(size(people), size(independent & ~people)) >= MIN_GROUPS
    kept = [people] * apart + [rows for rows in (independent, judged) if size(rows) >= MIN_GROUPS]
    found, left = [], 1.0
    for rows, following in pairwise(kept):
        own = size(rows)
        share = max(own / (own + size(following)), TRUSTED_SHARE * min(1, own / TRUSTED_GROUPS))
        found.append((rows, left * share))
        left *= 1 - share
    return [*found, (kept[-1] if kept else independent if independent.any() else judged, left)]


def _evidence(every: Labels, rows: np.ndarray, trained_on: Labels, champion: str | None) -> Evidence:
    by_judge, tied = (every["origin"] == "judge").to_numpy(), every.is_tie
    verified, scored = not by_judge[rows].any(), every[rows]
    ours, theirs = (ranking(scored[side].to_numpy(), scored) for side in ("candidate", "incumbent"))
    found = Evidence(
        ours,
        theirs,
        scored["group_id"].to_numpy(),
        champion or "chance",
        verified=verified,
        inflation=folds.inflation(trained_on, scored),
        notes={"labels from": sorted(set(scored["origin"].unique()))},
    )
    constraints = [_guard(every[~by_judge & ~tied] if verified else scored)]
    if champion is None:
        # Fitted to these very labels, which only flatters it.
        length = ranking(metrics.baselines(scored, scored)[1], scored)
        constraints.append(_not_behind_length(replace(found, incumbent=length)))
    found = replace(found, constraints=tuple(constraints))
    return _with_judge(found, every, rows) if verified and by_judge.any() else found


def _with_judge(found: Evidence, every: Labels, rows: np.ndarray) -> Evidence:
    """Add the judge's view of the pairs that it decided, for people's labels on some of them to correct.

    Those that people called a tie count as no lead. Left out, they would pass for pairs that people had yet to
    see, and whatever the judge imagines in them would go uncorrected.
    """
    decided = every["judged"].notna() & (every["judged"] != 0.5)
    by_judge = every["origin"] == "judge"
    more = every[decided & (by_judge | every.is_tie)]
    both, scores = pd.concat([every[rows], more]), np.where(more["origin"] == "judge", np.nan, 0.5)
    as_judged = gaps(both.assign(target=both["judged"].fillna(0.5)))
    return replace(
        found,
        candidate=np.append(found.candidate, scores),
        incumbent=np.append(found.incumbent, scores),
        groups=both["group_id"].to_numpy(),
        judged=np.where(np.append(decided[rows], np.ones(len(more), bool)), as_judged, np.nan),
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
    return nobody_worse_off(gaps(scored), scored, slices, outvoted_slices(scored))


def _not_behind_length(against_length: Evidence) -> Constraint:
    lead = against_length.lead(CONSTRAINT_ERROR)
    passed = True if lead.low > -LENGTH_MARGIN else False if lead.high < -LENGTH_MARGIN else None
    supply = Supply(learned_from=lead.n)
    more = more_examples(lead, LENGTH_MARGIN, CONSTRAINT_ERROR, supply=supply) if passed is None else None
    return Constraint(
        "not behind length alone",
        passed,
        f"judging by length alone may not be {100 * LENGTH_MARGIN:.0f} points better, "
        f"and the lead over it is {lead.percent(signed=True)}",
        more,
    )
