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


class Vectors(NamedTuple):
    """One row for each example, in half precision. A row that could not be made holds NaN."""

    prompt: np.ndarray
    output: np.ndarray
    blocks: tuple[Block, ...]

    def failed(self) -> np.ndarray:
        return np.isnan(self.prompt.sum(1, dtype=np.float32) + self.output.sum(1, dtype=np.float32))


class FeatureSource(Protocol):
    @property
    def identity(self) -> str:
        """Names the model and every setting that changes its vectors."""

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors: ...
