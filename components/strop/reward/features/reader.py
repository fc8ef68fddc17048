"""Features from a causal LM that reads prompt and output together."""

from collections.abc import Sequence
from functools import cache as remembered
from typing import TYPE_CHECKING

import numpy as np

from strop.errors import InputError
from strop.llm import checkpoint
from strop.progress import progress
from strop.reward.features.cache import MAX_WIDTH, cached
from strop.reward.features.source import Block, Example, Vectors
from strop.settings.reward import Precision, ReaderSettings
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward.features.states import StateReader

WEIGHT = 4
CHUNK = 128


class Reader:
    def __init__(self, settings: ReaderSettings, precision: Precision | None) -> None:
        self.settings, self.precision = settings, precision

    @property
    def identity(self) -> str:
        s = self.settings
        reads = f"{checkpoint(s.model).digest} {s.depths} {s.prompt_tokens} {s.output_tokens}"
        return f"reader/2 {reads} {self.precision}" if self.precision else f"reader/1 {reads}"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        states = cached(cache, self.identity, examples, [prompt for prompt, _ in examples], self._read)
        rest = states.shape[1] - checkpoint(self.settings.model).config()["hidden_size"]
        return Vectors(states[:, :0], states, (Block(0, states.shape[1], WEIGHT, linear=rest),))

    def every(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        """As `vectors`, for many texts: it shows progress, and keeps what it has read as it goes."""
        ordered, starts = sorted(examples), range(0, len(examples), CHUNK)
        for start in progress(starts, f"Reading with {self.settings.model}", len(starts)) if cache else ():
            self.vectors(ordered[start : start + CHUNK], cache)
        return self.vectors(examples, cache)

    def _read(self, examples: list[Example]) -> np.ndarray:
        return _loaded(self.settings, self.precision).read(examples).reshape(len(examples), -1)


@remembered
def _loaded(settings: ReaderSettings, precision: Precision | None) -> "StateReader":
    from strop.reward.features.states import POOLS, StateReader

    weights = checkpoint(settings.model)
    if "num_hidden_layers" not in weights.config():
        raise InputError(f"{settings.model} cannot be the reader, which must be a chat model for text alone.")
    layers = [max(1, round(depth * weights.config()["num_hidden_layers"])) for depth in settings.depths]
    if (width := len(layers) * len(POOLS) * weights.config()["hidden_size"]) > MAX_WIDTH:
        raise InputError(
            f"{settings.model} gives {width:,} features at {len(layers)} depths, and the limit is {MAX_WIDTH:,}. "
            "Give features.reader.depths fewer, such as [0.6], or choose a narrower model."
        )
    return StateReader(weights, layers, settings.prompt_tokens, settings.output_tokens, precision)
