"""When a comparison may stop early, without spending more error than a single test would."""

import math
from functools import cache

import numpy as np

from strop.release.statistics import Estimate

LOOKS = 12
HOPELESS = 0.05
"""Give up once the chance of passing, predicted from the runs so far, is below this."""


@cache
def look_level(alpha: float, looks: int) -> float:
    """Pocock's level for each of several evenly spaced looks, which together err with probability `alpha`.

    Repeats of an example make the looks more alike than he assumes, which only lowers the error.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    def crossing(level: float) -> float:
        """Follow the density of a standard random walk over the paths that have not yet crossed."""
        points, mass = np.zeros(1), np.ones(1)
        crossed = 0.0
        for look in range(1, looks + 1):
            bound = -ndtri(level) * math.sqrt(look)
            crossed += float(mass @ ndtr(points - bound))
            edges = np.linspace(-6 * math.sqrt(look), bound, 401)
            mass = np.diff(ndtr(edges[:, None] - points), axis=0) @ mass
            points = (edges[1:] + edges[:-1]) / 2
        return crossed

    return alpha if looks == 1 else brentq(lambda x: crossing(x) - alpha, alpha / looks, alpha, rtol=1e-4)


def chance_of_passing(found: Estimate, margin: float, level: float, done: float) -> float:
    """Predictive power under a flat prior. Stopping on it can lose a gain, and can never invent one."""
    from scipy.special import ndtr, ndtri

    if done == 1:
        return 0.0
    bound = -ndtri(level)
    z = bound * (found.mean + margin) / max(found.mean - found.low, found.high - found.mean)
    return float(ndtr((z - bound * math.sqrt(done)) / math.sqrt(1 - done)))
