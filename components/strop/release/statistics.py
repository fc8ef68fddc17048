"""Means with intervals, clustered by group, and a test that stays valid however often it is looked at."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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


def estimate(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    alpha: float = 0.025,
    bounds: tuple[float, float] | None = (0, 1),
) -> Estimate:
    """The mean, with an interval that misses on each side with probability `alpha`.

    `bounds` are the values' limits: (0, 1) for scores, (-1, 1) for their differences, None for
    open-ended amounts such as tokens.
    """
    from scipy.special import stdtrit

    values = np.asarray(values, dtype=float)
    if not values.size or not np.isfinite(values).all():
        raise ValueError("An estimate needs at least one value, and all of them finite.")
    mean = float(values.mean())
    totals, sizes = _by_group(values, groups)
    count = len(sizes)
    floor, ceiling = bounds or (-math.inf, math.inf)
    if count < 2:
        return Estimate(mean, floor, ceiling, values.size, count)
    spread = np.square(totals - sizes * mean).sum() * count / (count - 1)
    if bounds:
        # Two imagined groups that disagree, so that a small unanimous sample is never certain.
        spread += 2 * sizes.mean() ** 2
    reach = float(stdtrit(count - 1, 1 - alpha) * math.sqrt(spread) / values.size)
    return Estimate(mean, max(floor, mean - reach), min(ceiling, mean + reach), values.size, count)


def difference(
    first: ArrayLike, second: ArrayLike, groups: ArrayLike | None = None, alpha: float = 0.025
) -> Estimate:
    """The paired lead of one set of scores between 0 and 1 over another."""
    return estimate(np.subtract(first, second, dtype=float), groups, alpha, (-1, 1))


def wealth(differences: ArrayLike, groups: ArrayLike | None = None) -> np.ndarray:
    """Evidence that differences in [-1, 1] have a positive mean, after each group in order of arrival.

    It is the wealth from betting on each group's mean, averaged over a range of stakes. If the true
    mean is not positive it ever reaches 1 / alpha with probability at most alpha (Ville's inequality).
    """
    totals, sizes = _by_group(np.asarray(differences, dtype=float), groups)
    stakes = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
    growth = np.log1p(np.outer(totals / sizes, stakes)).cumsum(axis=0)
    return np.exp(np.minimum(growth, 700)).mean(axis=1)


def _by_group(values: np.ndarray, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    if groups is None:
        return values, np.ones(len(values))
    _, first, index = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    order = first.argsort()
    return np.bincount(index, values)[order], np.bincount(index)[order]
