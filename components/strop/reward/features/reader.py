"""Features from a causal LM that reads prompt and output together."""

from collections.abc import Sequence
from functools import cache as remembered
from typing import TYPE_CHECKING

import numpy as np

from strop.errors import InputError
from strop.llm import checkpoint
from strop.reward.features.cache import MAX_WIDTH, cached
from strop.reward.features.source import Block, Example, Vectors
from strop.settings.reward import ReaderSettings
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward.features.states import StateReader

WEIGHT = 1.5


class Reader:
    def __init__(self, settings: ReaderSettings) -> None:
        self.settings = settings

    @property
    def identity(self) -> str:
        s = self.settings
        return f"reader/1 {checkpoint(s.model).digest} {s.depths} {s.prompt_tokens} {s.output_tokens}"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        states = cached(cache, self.identity, examples, [prompt for prompt, _ in examples], self._read)
        return Vectors(states[:, :0], states, (Block(0, states.shape[1], WEIGHT),))

    def _read(self, examples: list[Example]) -> np.ndarray:
        return _loaded(self.settings).read(examples).reshape(len(examples), -1)


@remembered
def _loaded(settings: ReaderSettings) -> "StateReader":
    from strop.reward.features.states import POOLS, StateReader

    weights = checkpoint(settings.model)
    layers = [max(1, round(depth * weights.config()["num_hidden_layers"])) for depth in settings.depths]
    if (width := len(layers) * len(POOLS) * weights.config()["hidden_size"]) > MAX_WIDTH:
        raise InputError(
            f"{settings.model} gives {width:,} features at {len(layers)} depths, and the limit is {MAX_WIDTH:,}. "
            "Give features.reader.depths fewer, such as [0.6], or choose a narrower model."
        )
    return StateReader(weights, layers, settings.prompt_tokens, settings.output_tokens)
