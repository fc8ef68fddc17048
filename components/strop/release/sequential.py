"""When a comparison may stop early, without spending more error than a single test would."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from strop.release.statistics import Estimate
from strop.release.verdict import MIN_GROUPS

LOOKS = 12
SPENDING = 2
"""The error spent so far grows as this power of the share of examples seen, so most is left for the end."""
HOPELESS, HOPELESS_IF_PATIENT = 0.02, 0.002
"""Give up once the chance of a verdict, predicted from the runs so far, is below this."""


class Look(NamedTuple):
    end: int
    """How many examples have been seen."""
    level: float
    """The chance that its interval misses on one side. At these levels all the looks together err `alpha`."""


def plan(examples: int, alpha: float, early: bool = True) -> list[Look]:
    count = max(1, min(LOOKS, examples // MIN_GROUPS)) if early else 1
    return [Look(math.ceil(examples * n / count), level) for n, level in enumerate(levels(alpha, count), 1)]


@cache
def levels(alpha: float, looks: int) -> tuple[float, ...]:
    """Lan and DeMets's levels for evenly spaced looks.

    Repeats of an example make the looks more alike than they assume, which only lowers the error.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    def excess(bound: float, spend: float) -> float:
        return float(mass @ ndtr(points - bound)) - spend

    # The density of a standard random walk, over the paths that have not yet crossed.
    points, mass = np.zeros(1), np.ones(1)
    found = []
    for look in range(1, looks + 1):
        spread = math.sqrt(look)
        spend = alpha * (look**SPENDING - (look - 1) ** SPENDING) / looks**SPENDING
        bound = brentq(excess, -spread, 10 * spread, args=(spend,))
        found.append(float(ndtr(-bound / spread)))
        edges = np.linspace(-6 * spread, bound, 401)
        mass = np.diff(ndtr(edges[:, None] - points), axis=0) @ mass
        points = (edges[1:] + edges[:-1]) / 2
    return (alpha,) if looks == 1 else tuple(found)


def settled(found: Estimate, look: Look, last: Look, margin: float, patient: bool) -> bool:
    """Whether to stop, given the lead at this look's level.

    It stops on a verdict, or when one is out of reach: by predictive power under a flat prior, which can
    lose a verdict and can never invent one. `patient` gives up later, and waits for `worse` too.
    """
    from scipy.special import ndtr, ndtri

    if look == last or found.low > -margin or found.high < -margin:
        return True
    done = look.end / last.end
    z = -ndtri(look.level) * (found.mean + margin) / max(found.mean - found.low, found.high - found.mean)
    needed = -ndtri(last.level) * math.sqrt(done)
    chance = float(ndtr(((abs(z) if patient else z) - needed) / math.sqrt(1 - done)))
    return chance < (HOPELESS_IF_PATIENT if patient else HOPELESS)
