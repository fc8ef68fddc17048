"""The baseline: strop 0.1's rule, in which only the test split is evidence and thumbs get a Brier score."""

import math

import numpy as np

from benchmarks.gate.homes import A_DAY, Home
from benchmarks.gate.schedule import BUDGET, SETTINGS, logistic
from strop.labels import Labels
from strop.release.statistics import Estimate, difference
from strop.release.verdict import MIN_GROUPS, allowance
from strop.reward.measure import metrics
from strop.reward.model import probability

LENGTH_MARGIN = 0.01


def first_model_passes(leads: np.ndarray, test: Labels, training: Labels) -> bool:
    """It must beat the base rate, and not be behind length alone."""
    ours, blind, length = (
        metrics.correctness(own, test) for own in (leads, *metrics.baselines(test, training))
    )
    lead, over_length = (difference(ours, other, test["group_id"]) for other in (blind, length))
    return lead.groups >= MIN_GROUPS and lead.low > 0 and over_length.low > -LENGTH_MARGIN


def nightly_proposal(home: Home) -> int | None:
    """How many labels have arrived when a retrained model beats the champion.

    A night is an attempt once the test split has grown by a quarter, and only if validation shows a gain.
    """
    assert home.champion is not None
    split, target = home.labels["split"].to_numpy(), home.columns["target"]
    training, validation, test = (split == name for name in ("train", "validation", "test"))
    theirs, spent = 1 - (probability(home.champion) - target) ** 2, [0]
    for size in range(home.history + A_DAY, len(target) + 1, A_DAY):
        if (tested := test[:size].sum()) < spent[-1] * (1 + SETTINGS.gate.growth):
            continue
        rows = np.flatnonzero(training[:size])
        leads = logistic(home.features[rows], target[rows], home.features[:size])
        gaps = 1 - (probability(leads) - target[:size]) ** 2 - theirs[:size]
        if gaps[validation[:size]].mean() > 0:
            if difference(gaps[test[:size]], 0, alpha=allowance(BUDGET, len(spent))).low > 0:
                return size
            spent.append(tested)
    return None


def forecast(lead: Estimate) -> int:
    """Enough for 80% power at the gap seen, or at two points if that is more."""
    total = lead.n * (1.43 * lead.reach / max(abs(lead.mean), 0.02)) ** 2
    return math.ceil(max(total - lead.n, lead.n / 4))
