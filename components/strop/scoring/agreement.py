"""How far each candidate agrees with the others in its set, and how much that is worth."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# A number keeps its separators, so that 1,200 and 3.5 are each one term.
TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+")
SIGNALS = ("same words", "same numbers", "same ending", "same ending as the well scored")
DECAY = 1.0


def signals(outputs: Sequence[str], values: np.ndarray) -> np.ndarray:
    """One row of SIGNALS for each output, centred on the set. Two outputs always agree equally."""
    if len(outputs) < 3:
        return np.zeros((len(outputs), len(SIGNALS)))
    others = (1 - np.eye(len(outputs))) / (len(outputs) - 1)
    words, numbers, ending = map(_overlap, zip(*map(_terms, outputs), strict=True))
    trust = others * np.exp(np.maximum(values - values.max(), -20))
    found = [
        (words * others),
        (numbers * others),
        (ending * others),
        ending * trust / trust.sum(1, keepdims=True),
    ]
    rows = np.column_stack([matrix.sum(1) for matrix in found])
    return rows - rows.mean(0)


def fit_weights(gaps: np.ndarray, leads: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Logistic weights for differences in `gaps`, on top of fixed `leads`. With no signal they stay at zero."""
    from scipy.special import expit

    found = np.zeros(gaps.shape[1])
    for _ in range(50):
        chance = expit(leads + gaps @ found)
        gradient = gaps.T @ (weight * (chance - target)) + DECAY * found
        curvature = (gaps.T * weight * np.maximum(chance * (1 - chance), 0.05)) @ gaps + DECAY * np.eye(
            len(found)
        )
        found -= np.linalg.solve(curvature, gradient)
    return found


# Adaptive sampling asks again after every new candidate.
@lru_cache(maxsize=256)
def _terms(output: str) -> tuple[set[str], set[str], set[str]]:
    terms = TERM.findall(output.lower())
    return set(terms), {term for term in terms if term[0].isdigit()}, set(terms[-1:])


def _overlap(sets: Sequence[set[str]]) -> np.ndarray:
    """The Jaccard index of every two sets."""
    shared = np.array([[len(a & b) for b in sets[:i]] + [0] * (len(sets) - i) for i, a in enumerate(sets)])
    sizes = np.array([len(own) for own in sets])
    shared += shared.T
    return shared / np.maximum(sizes[:, None] + sizes - shared, 1)
