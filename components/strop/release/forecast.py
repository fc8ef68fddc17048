"""How much more evidence would settle a comparison, in the user's own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from strop.release.statistics import Estimate

MIN_GROUPS = 10
FARTHEST = 200
"""A gain that needs more than this many times the evidence is no gain worth waiting for."""


@dataclass(frozen=True)
class Supply:
    """What the user collects to get more test examples."""

    unit: str = "test examples"
    per_example: float = 1.0
    per_day: float = 0.0
    """How many have lately arrived in a day; 0 if that is not known."""
    first_wait: float = 0.0
    """How many more bring the first of a schedule's further attempts; 0 if there is no schedule."""
    growth: float = 0.0
    """By what share each of the schedule's waits is longer than the one before."""

    def attempts(self, examples: np.ndarray) -> np.ndarray:
        """How many attempts the schedule makes before there are this many more examples."""
        if not (self.first_wait and self.growth):
            return np.zeros(len(examples), int)
        waits = np.log1p(examples * self.per_example / self.first_wait * self.growth) / math.log1p(
            self.growth
        )
        return np.maximum(np.ceil(waits) - 1, 0).astype(int)

    def days(self, count: int) -> int | None:
        return math.ceil(count / self.per_day) if self.per_day else None

    def words(self, count: int) -> str:
        """Such as "120 more labels (8 days at 15 a day)"."""
        days = self.days(count)
        time = f" ({days:,} day{'s' * (days != 1)} at {pace(self.per_day)} a day)" if days else ""
        return f"{count:,} more {self.unit.removesuffix('s') if count == 1 else self.unit}{time}"


def pace(per_day: float) -> str:
    return f"{per_day:,.0f}" if per_day >= 3 else f"{per_day:.2g}"


def more_examples(
    lead: Estimate, margin: float, alpha: float, later: Sequence[float] = (), supply: Supply | None = None
) -> int | None:
    """With how many more examples the interval would, as likely as not, clear -`margin`.

    `lead` was made at `alpha`, and `later` attempts get less. None says that there is no gain to confirm.
    """
    from scipy.special import ndtr, ndtri, stdtrit

    gap, count = lead.mean + margin, lead.groups
    if gap <= 0 and count >= MIN_GROUPS:
        return None
    if count < 2 or gap <= 0:
        return math.ceil((MIN_GROUPS - count) * lead.n / count)
    error = lead.reach / stdtrit(count - 1, 1 - alpha)
    # The median of the gains that fit what was seen. A small one was more likely unlucky than lucky.
    gain = min(gap + error * ndtri(1 - ndtr(gap / error) / 2), 1 + margin)
    # What the two imagined groups add to the variance does not grow with the sample.
    variance = max((error * count) ** 2 - 2, 0) / count
    sizes = np.unique(np.geomspace(max(count + 1, MIN_GROUPS), FARTHEST * count, 400).round())
    more = (sizes - count) * lead.n / count
    levels = np.take(later or [alpha], (supply or Supply()).attempts(more), mode="clip")
    clear = stdtrit(sizes - 1, 1 - levels) * np.sqrt(variance * sizes + 2) / sizes < gain
    return math.ceil(more[clear][0]) if clear.any() else None


def rounded(count: float) -> int:
    """Up to two digits, since a forecast has no more."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / step) * step
