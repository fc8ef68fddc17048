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
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss(found: np.ndarray) -> tuple[float, np.ndarray]:
        lead = leads + gaps @ found
        value = weight @ (np.logaddexp(0, lead) - target * lead) + DECAY / 2 * found @ found
        return value, gaps.T @ (weight * (expit(lead) - target)) + DECAY * found

    return minimize(loss, np.zeros(gaps.shape[1]), jac=True, method="BFGS", tol=1e-8).x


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
