"""How far each candidate agrees with the others in its set, and how much that is worth."""

import re
from collections.abc import Sequence

import numpy as np

# A number keeps its separators, so that 1,200 and 3.5 are each one term.
TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+")
SIGNALS = ("same words", "same numbers", "same ending", "same ending as the well scored")
DECAY = 1.0


def signals(outputs: Sequence[str], values: np.ndarray) -> np.ndarray:
    """One row of SIGNALS for each output, centred on the set. Two outputs always agree equally."""
    if len(outputs) < 3:
        return np.zeros((len(outputs), len(SIGNALS)))
    terms = [TERM.findall(output.lower()) for output in outputs]
    others = (1 - np.eye(len(outputs))) / (len(outputs) - 1)
    words = _overlap([set(own) for own in terms])
    numbers = _overlap([{term for term in own if term[0].isdigit()} for own in terms])
    ending = _overlap([set(own[-1:]) for own in terms])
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


def _overlap(sets: list[set[str]]) -> np.ndarray:
    return np.array([[len(a & b) / max(len(a | b), 1) for b in sets] for a in sets])
