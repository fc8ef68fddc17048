import numpy as np
import pytest

from strop.settings import Settings
from strop.sharpen.models import Models


class CountingReward:
    """Stands in for a reward model: a point for each "good", and its members disagree about "maybe"."""

    version = 1
    advisers = frozenset()

    def score(self, examples, cache=None):
        from strop.reward.model import Scores

        rows = [
            np.array([1, 1]) * text.count("good") + np.array([2, -1]) * text.count("maybe")
            for _, text in examples
        ]
        return Scores(np.array(rows, dtype=float))

    def in_set(self, outputs, alone):
        return alone

    def settled(self, prompt, outputs, scores, cache, known):
        return scores


@pytest.fixture
def reward():
    return CountingReward()


@pytest.fixture
def models(llm, reward, tmp_path):
    """It has no database, as when serving."""
    return Models(Settings(home=tmp_path), reward)
