"""The seam between MR.Q and whatever turns text into numbers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from strop.store import Store

Example = tuple[str, str]
"""A prompt's text and an output's."""


class Block(NamedTuple):
    """A run of like features. Training gives it the variance `weight` squared, however many columns it has."""

    prompt_columns: int
    output_columns: int
    weight: float
    prior: float = 0.0
    """What one unit of each output column adds to a score before any label is seen."""
    linear: int = 0
    """How many of its last output columns take only the linear path. Many columns make the encoder slow to train."""


class Vectors(NamedTuple):
    """One row for each example, in half precision. A row that could not be made holds NaN."""

    prompt: np.ndarray
    output: np.ndarray
    blocks: tuple[Block, ...]

    def weights(self, rows: np.ndarray) -> list[float]:
        """A block that is empty in most of these rows weighs less, or its few full rows would drown the rest."""
        edges = np.cumsum([block.output_columns for block in self.blocks])[:-1]
        filled = [part.any(1).mean() for part in np.split(self.output[rows], edges, axis=1)]
        return [
            block.weight * float(share or 1) ** 0.5 for block, share in zip(self.blocks, filled, strict=True)
        ]

    def without_first(self) -> "Vectors":
        """Without the first block, which is the reader's where there is one."""
        first, *rest = self.blocks
        return Vectors(
            self.prompt[:, first.prompt_columns :], self.output[:, first.output_columns :], tuple(rest)
        )

    def failed(self) -> np.ndarray:
        """A source that fails gives NaN throughout, so one column of each block tells."""
        last = np.cumsum([block.output_columns for block in self.blocks], dtype=int) - 1
        return np.isnan(self.output[:, last]).any(1)


class FeatureSource(Protocol):
    @property
    def identity(self) -> str:
        """Names the model and every setting that changes its vectors."""

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors: ...
