"""A pretrained reward model's score, as one feature."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from strop.llm import Message
from strop.reward.features.cache import cached
from strop.reward.features.passages import turns
from strop.reward.features.source import Block, Example, Vectors
from strop.scoring import Pretrained
from strop.settings.reward import Precision, PretrainedSettings
from strop.store import Store


class PretrainedScore:
    def __init__(self, settings: PretrainedSettings, precision: Precision) -> None:
        self.model = Pretrained(settings, precision)

    @cached_property
    def identity(self) -> str:
        return f"pretrained/1 {self.model.identity}"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        rows = cached(cache, self.identity, examples, [prompt for prompt, _ in examples], self._rows)
        return Vectors(rows[:, :0], rows, (Block(0, 1, 2),))

    def _rows(self, examples: list[Example]) -> np.ndarray:
        chats = [[Message(role=role.lower(), content=text) for role, text in turns(p)] for p, _ in examples]
        return np.array(self.model.values(chats, [output for _, output in examples]))[:, None]
