"""Means with intervals, clustered by group, and a test that stays valid however often it is looked at."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Bounds = tuple[float, float] | None
FEWEST_TO_CORRECT = 20
"""With fewer groups that both people and the judge labelled, how far to trust the judge is a guess."""
STAKES = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
OPENS_EVERY, PATIENCE = 25, 8
"""A new bet opens every 25 groups, and the first 8 hold half of the money."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    n: int
    groups: int

    def percent(self, signed: bool = False) -> str:
        mean, low, high = (f"{100 * x:{'+' if signed else ''}.1f}" for x in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]"

    @property
    def reach(self) -> float:
        """From the mean to the farther end, since the nearer may have been cut at a bound."""
        return max(self.high - self.mean, self.mean - self.low)


def estimate(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    alpha: float = 0.025,
    bounds: Bounds = (0, 1),
    inflation: float = 1.0,
) -> Estimate:
    """The mean, with an interval that misses on each side with probability `alpha`.

    `bounds` are the values' limits: (0, 1) for scores, (-1, 1) for their differences, None for
    open-ended amounts such as tokens. `inflation` multiplies the variance, where groups are not independent.
    """
    values = np.asarray(values, dtype=float)
    if not values.size or not np.isfinite(values).all():
        raise ValueError("An estimate needs at least one value, and all of them finite.")
    mean = float(values.mean())
    residuals = _by_group(values - mean, groups)[0]
    return _interval(mean, residuals, values.size, len(residuals), alpha, bounds, inflation)


def difference(
    first: ArrayLike,
    second: ArrayLike,
    groups: ArrayLike | None = None,
    alpha: float = 0.025,
    inflation: float = 1.0,
) -> Estimate:
    """The paired lead of one set of scores between 0 and 1 over another."""
    return estimate(np.subtract(first, second, dtype=float), groups, alpha, (-1, 1), inflation)


def corrected(
    values: ArrayLike,
    predicted: ArrayLike,
    groups: ArrayLike | None = None,
    alpha: float = 0.025,
    bounds: Bounds = (0, 1),
    inflation: float = 1.0,
) -> Estimate:
    """The mean that people would give, from their few `values` and a judge's many `predicted` ones.

    This is prediction-powered inference. Each is NaN where it is missing, and people must have seen a random
    part of what the judge saw. The judge counts only as far as it agrees with them there, so its bias cancels
    and a useless judge costs nothing. `n` counts the people's values.
    """
    values, predicted = np.asarray(values, dtype=float), np.asarray(predicted, dtype=float)
    groups = np.arange(len(values)) if groups is None else np.asarray(groups)
    known, judged = ~np.isnan(values), ~np.isnan(predicted)
    both = known & judged
    alone = estimate(values[known], groups[known], alpha, bounds, inflation)
    if len(np.unique(groups[both])) < FEWEST_TO_CORRECT or not np.ptp(predicted[both]):
        return alone
    seen, everywhere = predicted[both].mean(), predicted[judged].mean()
    trust = np.clip(np.mean((predicted[both] - seen) * values[both]) / predicted[both].var(), 0, 1)
    weight = trust * both.sum() / judged.sum()
    residuals = np.where(known, values - alone.mean, 0)
    residuals[both] -= trust * (predicted[both] - seen)
    residuals[judged] += weight * (predicted[judged] - everywhere)
    mean = float(alone.mean + trust * both.sum() / alone.n * (everywhere - seen))
    return _interval(mean, _by_group(residuals, groups)[0], alone.n, alone.groups, alpha, bounds, inflation)


def wealth(differences: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
    """Evidence that differences in [-1, 1] have a positive mean, after each group in order of arrival.

    It is the wealth from betting on each group's mean, averaged over a range of stakes. If the true
    mean is not positive it ever reaches 1 / alpha with probability at most alpha (Ville's inequality).
    """
    totals, sizes = _by_group(np.asarray(differences, dtype=float), groups)
    growth = np.log1p(np.outer(totals / sizes, STAKES)).cumsum(axis=0)
    return np.exp(np.minimum(growth, 700)).mean(axis=1)


def wealth_since_change(differences: ArrayLike, groups: ArrayLike | None = None) -> tuple[np.ndarray, int]:
    """As `wealth`, for a gain that may begin at any time. Also the group from which the bets have paid the most.

    The starting money is divided among bets that open every few groups, so a long time without a gain
    cannot use it all up. Money that is not yet bet still counts, which keeps Ville's inequality.
    """
    from scipy.special import logsumexp

    totals, sizes = _by_group(np.asarray(differences, dtype=float), groups)
    steps = np.log1p(np.outer(totals / sizes, STAKES))
    growth = steps.cumsum(axis=0)
    turn, offset = np.divmod(np.arange(len(steps)), OPENS_EVERY)
    waiting = PATIENCE / (PATIENCE + turn + 1)
    opened = np.where(offset == 0, np.log(waiting / (PATIENCE + turn)), -np.inf)[:, None] - (growth - steps)
    betting = logsumexp(growth + np.logaddexp.accumulate(opened), axis=1) - math.log(len(STAKES))
    return np.exp(np.minimum(betting, 700)) + waiting, int(logsumexp(opened + growth[-1], axis=1).argmax())


def _interval(
    mean: float, residuals: np.ndarray, size: int, count: int, alpha: float, bounds: Bounds, inflation: float
) -> Estimate:
    """`residuals` are the groups' summed distances from the mean of `size` values in `count` groups."""
    from scipy.special import stdtrit

    floor, ceiling = bounds or (-math.inf, math.inf)
    mean = min(max(mean, floor), ceiling)
    if count < 2:
        return Estimate(mean, floor, ceiling, size, count)
    spread = inflation * np.square(residuals).sum() * count / (count - 1)
    if bounds:
        # Two imagined groups that disagree, so that a small unanimous sample is never certain.
        spread += 2 * (size / count) ** 2
    reach = float(stdtrit(count - 1, 1 - alpha) * math.sqrt(spread) / size)
    return Estimate(mean, max(floor, mean - reach), min(ceiling, mean + reach), size, count)


def _by_group(values: np.ndarray, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    if groups is None:
        return values, np.ones(len(values))
    _, first, index = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    order = first.argsort()
    return np.bincount(index, values)[order], np.bincount(index)[order]
