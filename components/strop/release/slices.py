"""Whether a change that is better overall is clearly worse for one slice of its examples."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from strop.release.statistics import estimate
from strop.release.verdict import Constraint

SUSPECT_DROP = 0.2
ERROR = 0.05


class Change(NamedTuple):
    gap: float
    """The candidate's score less the incumbent's."""
    group: Hashable
    category: str


def none_worse(changes: Sequence[Change], strict: bool = False, of: str = "category") -> Constraint:
    """`of` names what the slices are. An example that is in several has a change in each."""
    categories = _by_category(changes)
    worse = [
        f"{name} fell {-100 * _mean(own):.0f} points (n={len(own)})"
        for name, own in categories.items()
        if _mean(own) < 0 and (strict or _clearly_worse(own, len(categories)))
    ]
    name = f"no {of} drops" if strict else f"no {of} clearly worse"
    return Constraint(name, not worse, ", ".join(worse) or f"{len(categories)} checked")


def cleared(changes: Sequence[Change]) -> set[str]:
    """The categories that have been seen enough, and do not look worse."""
    return {
        name for name, own in _by_category(changes).items() if len(own) >= 5 and _mean(own) > -SUSPECT_DROP
    }


def _clearly_worse(changes: Sequence[Change], categories: int) -> bool:
    """More examples flipped than luck would give any category, and not just repeats of one or two."""
    from scipy.special import betainc

    gaps = np.array([change.gap for change in changes])
    # A sign test. Where gaps differ in size, a few large losses must outweigh many tiny wins.
    flips = gaps * np.abs(gaps).sum() / np.square(gaps).sum()
    beyond_luck = betainc(-flips[flips < 0].sum(), flips[flips > 0].sum() + 1, 0.5) < ERROR / categories
    return bool(beyond_luck) and estimate(gaps, [str(c.group) for c in changes], ERROR, None).high < 0


def _mean(changes: Sequence[Change]) -> float:
    return fmean(change.gap for change in changes)


def _by_category(changes: Sequence[Change]) -> dict[str, list[Change]]:
    categories = defaultdict(list)
    for change in changes:
        categories[change.category].append(change)
    return categories
