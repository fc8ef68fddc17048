"""How much more evidence would settle a comparison, in the user's own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from strop.release.statistics import Estimate

MIN_GROUPS = 10
FARTHEST = 200
"""A gain that needs more than this many times the evidence is no gain worth waiting for."""
LEARNING = 0.25
"""A model's gain grows as a power of its labels: a half while it knows nothing, and 0 once it knows all it can."""


@dataclass(frozen=True)
class Supply:
    """What the user collects to get more test examples."""

    unit: str = "test examples"
    per_example: float = 1.0
    per_day: float = 0.0
    """How many have lately arrived in a day; 0 if that is not known."""
    learned_from: int = 0
    """Where more also teach the candidate, how many it has had. A schedule then makes the further attempts."""
    growth: float = 0.0
    """By what share they must grow from one of the schedule's attempts to the next."""

    def times(self, examples: np.ndarray) -> np.ndarray:
        """How many times as much the candidate will have learned from, with this many more examples."""
        return 1 + examples * (self.per_example / self.learned_from if self.learned_from else 0)

    def attempts(self, examples: np.ndarray) -> np.ndarray:
        """How many attempts the schedule makes before then."""
        if not (self.learned_from and self.growth):
            return np.zeros(len(examples), int)
        return np.maximum(np.log(self.times(examples)) // math.log1p(self.growth) - 1, 0).astype(int)

    def count(self, examples: int) -> int:
        """What to collect for this many examples. A near miss often misses again, so allow for two attempts."""
        return (
            rounded(max(examples * self.per_example, 2 * self.growth * self.learned_from)) if examples else 0
        )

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
    supply = supply or Supply()
    attempts = supply.attempts(more)
    reach = stdtrit(sizes - 1, 1 - np.take(later or [alpha], attempts, mode="clip")) * np.sqrt(
        variance * sizes + 2
    )
    clear = reach / sizes < np.minimum(gain * supply.times(more) ** LEARNING, 1 + margin)
    return math.ceil(more[clear][0]) if clear.any() else None


def rounded(count: float) -> int:
    """Up to two digits, since a forecast has no more."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / step) * step
