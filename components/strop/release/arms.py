"""A trial's statistics: the champion's lead over its predecessor, when each conversation met only one."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from strop.release.statistics import Estimate, corrected, estimate
from strop.release.verdict import MIN_GROUPS

DROPS = np.array([0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5])
"""The drops that the running test watches for."""
BIAS = 0.2
"""How far a scorer that disagrees with people one time in ten could favour one version."""
RATED_WANTED = 160
"""Rated conversations times share times (1 - share) at which people alone show a drop of ten points."""
LEAST_SHARE = 0.1

Basis = Literal["people", "scorer", "both"]


class Arm(NamedTuple):
    """A score for each conversation from people, and one from a scorer. Either may be NaN."""

    rated: np.ndarray
    graded: np.ndarray


@dataclass(frozen=True)
class Weighed:
    champion: Estimate
    predecessor: Estimate
    lead: Estimate
    """Its interval is wholly below zero exactly when the champion is worse."""
    basis: Basis
    """Whose scores these are. With `both`, they are people's, made surer by the scorer's."""
    rated: int
    evidence: float
    """Against the champion. It starts at 1."""


def share(rated: float) -> float:
    """The least share for the predecessor at which a trial with so many rated conversations can tell."""
    room = 1 - 4 * RATED_WANTED / max(rated, 1)
    return round(max(LEAST_SHARE, (1 - math.sqrt(max(room, 0))) / 2), 2)


def threshold(error_budget: float) -> float:
    """Half of the budget is for all the looks while a trial runs, and half for the one at its end."""
    return 2 / error_budget


def weigh(champion: Arm, predecessor: Arm, error_budget: float, final: bool) -> Weighed | None:
    """None while either arm has too few scores."""
    arms = (champion, predecessor)
    rated = [int(np.isfinite(arm.rated).sum()) for arm in arms]
    graded = [int(np.isfinite(arm.graded).sum()) for arm in arms]
    basis: Basis
    if min(rated) >= MIN_GROUPS:
        basis = "both" if min(graded) else "people"
        new, old = (corrected(arm.rated, arm.graded) for arm in arms)
    elif min(graded) >= MIN_GROUPS:
        basis = "scorer"
        new, old = (estimate(arm.graded[np.isfinite(arm.graded)]) for arm in arms)
    else:
        return None
    gap = new.mean - old.mean
    error = math.hypot(new.reach, old.reach) / 1.96
    # Feedback is on its way and may contradict the scorer, so until then only a gross drop counts.
    doubt = BIAS if basis == "scorer" and any(rated) and not final else 0
    reach = doubt + _reach(error, error_budget, final)
    count = len(champion.rated) + len(predecessor.rated) if basis != "people" else sum(rated)
    lead = Estimate(gap, max(-1, gap - reach), min(1, gap + reach), count, count)
    return Weighed(new, old, lead, basis, sum(rated), _evidence(-gap - doubt, error))


def _evidence(drop: float, error: float) -> float:
    """How much likelier the drop seen is under real ones than under none.

    If there is none, this ever reaches 1 / alpha with probability about alpha at most, however often it is read.
    """
    return float(np.exp(np.minimum(DROPS * (drop - DROPS / 2) / error**2, 700)).mean())


def _reach(error: float, error_budget: float, final: bool) -> float:
    from scipy.optimize import brentq
    from scipy.special import ndtri

    if final:
        return -float(ndtri(error_budget / 2)) * error
    return brentq(
        lambda drop: _evidence(drop, error) - threshold(error_budget), 0, 1 + 100 * error, xtol=1e-5
    )
