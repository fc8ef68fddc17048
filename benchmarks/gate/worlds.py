"""Simulated labels on which two models have known true accuracies."""

from dataclasses import dataclass

import numpy as np

ACCURACY = 0.7
DISAGREEMENT = 0.25


@dataclass(frozen=True)
class Pairs:
    groups: np.ndarray
    champion: np.ndarray
    """1 where the champion is right."""
    luck: np.ndarray
    """For each pair, the pair whose random draws it shares."""

    def rival(self, rng: np.random.Generator, gain: float) -> np.ndarray:
        """A fresh model's scores. It is truly better by `gain`, and disagrees on a quarter of pairs."""
        loses = (DISAGREEMENT - gain) / 2 / ACCURACY
        wins = (DISAGREEMENT + gain) / 2 / (1 - ACCURACY)
        differs = rng.random(len(self.luck))[self.luck] < np.where(self.champion, loses, wins)
        return np.abs(self.champion - differs)


def pairs(rng: np.random.Generator, count: int, clustered: bool) -> Pairs:
    """Clustered pairs come in uneven groups, five on average, and 70% repeat their group's outcome."""
    groups = luck = np.arange(count)
    if clustered:
        groups = np.repeat(groups, rng.geometric(0.2, count))[:count]
        luck = np.where(rng.random(count) < 0.7, np.searchsorted(groups, groups), luck)
    return Pairs(groups, (rng.random(count) < ACCURACY)[luck].astype(float), luck)
