"""Where things go in the pages' SVG charts. The templates draw them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Axis:
    """Maps values to a span of pixels, with round ticks."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def covering(cls, values: Iterable[float], start: float, end: float) -> Self:
        """For shares between -1 and 1."""
        low, high = np.percentile(list(values), [0, 100])
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if high - low <= 5 * step)
        first = np.floor(low / step + 1e-9)
        last = max(np.ceil(high / step - 1e-9), first + 1)
        return cls((np.arange(first, last + 1) * step).tolist(), start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def flattened(vectors: np.ndarray, owners: list[int]) -> np.ndarray:
    """Each vector's place from -1 to 1 on the two main axes of difference from its owner's other vectors."""
    _, index, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(totals, index, vectors)
    left, strengths, _ = np.linalg.svd(vectors - (totals / sizes[:, None])[index], full_matrices=False)
    places = left[:, :2] * strengths[:2]
    # Squeezed at the edges, so that one outlier does not crowd the rest into the middle.
    return np.tanh(places / (2.5 * places.std(axis=0) + 1e-6))
