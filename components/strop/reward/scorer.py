"""The reward model as a scorer."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from strop.labels import teachers
from strop.scoring import Answer, Identity, Question, Score
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward.model import RewardModel
    from strop.reward.rungs import Remembered

READING = threading.Lock()
"""Models in this process read one batch at a time."""


@dataclass(frozen=True)
class RewardScorer:
    """It remembers what it has read, so that a growing set of answers costs only the new ones."""

    model: "RewardModel"
    store: Store | None = None
    """For cached features, and to know who taught it."""
    grading: bool = False
    """Gives chances from 0 to 1, in place of log-odds."""
    cache: bool = True
    _read: dict[tuple[str, str], np.ndarray] = field(default_factory=dict, repr=False)
    _settled: "Remembered" = field(default_factory=dict, repr=False)

    @cached_property
    def identity(self) -> Identity:
        taught = teachers(self.store) if self.store else frozenset()
        return Identity("reward", "reward", str(self.model.version), taught | self.model.advisers)

    def score(self, question: Question, answers: Sequence[Answer]) -> list[Score]:
        from strop.reward.model import Scores, probability

        examples = [(question.text, answer.text) for answer in answers]
        if new := [example for example in dict.fromkeys(examples) if example not in self._read]:
            with READING:
                found = self.model.score(new, self.store if self.cache else None)
            self._read.update(zip(new, found.members, strict=True))
        alone = Scores(np.array([self._read[example] for example in examples]))
        outputs, cache = [answer.text for answer in answers], self.store if self.cache else None
        scores = self.model.settled(
            question.text, outputs, self.model.in_set(outputs, alone), cache, self._settled
        )
        if self.grading:
            scores = Scores(probability(scores.values)[:, None].repeat(2, 1))
        return [Score(value, scores.lead(i, 0)[1]) for i, value in enumerate(scores.values.tolist())]
