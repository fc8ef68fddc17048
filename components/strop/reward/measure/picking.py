"""The true score of a reward model's pick from a set of candidates, as the set grows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from strop.labels import scored_test_prompts
from strop.release import Estimate, estimate
from strop.reward.model import RewardModel, Scores
from strop.reward.rungs import Remembered
from strop.store import Store

PICKERS = ("best_of_n", "random", "longest", "oracle")
DRAWS = 4
MOST_SETS = 500


@dataclass(frozen=True)
class CandidateSet:
    prompt: str
    outputs: Sequence[str]
    truth: Sequence[float]
    group: int


def held_out_sets(store: Store) -> list[CandidateSet]:
    rows = scored_test_prompts(store, MOST_SETS)
    return [CandidateSet(row["text"], row["outputs"], row["truth"], row["group_id"]) for row in rows]


def set_scores(model: RewardModel, sets: Sequence[CandidateSet], cache: Store | None) -> list[Scores]:
    scores = model.score([(s.prompt, output) for s in sets for output in s.outputs], cache)
    return [Scores(part) for part in np.split(scores.members, np.cumsum([len(s.outputs) for s in sets])[:-1])]


def picks(
    model: RewardModel, candidates: CandidateSet, scores: Scores, size: int, cache: Store | None
) -> list[float]:
    """What each of PICKERS gets from `size` candidates, averaged over a few draws and over ties."""
    count, rng = len(candidates.outputs), random.Random(candidates.prompt)
    draws = [rng.sample(range(count), size) for _ in range(DRAWS)] if size < count else [list(range(count))]
    found, known = [], Remembered()
    for drawn in draws:
        outputs, truth = [candidates.outputs[i] for i in drawn], np.array(candidates.truth)[drawn]
        together = model.in_set(outputs, Scores(scores.members[drawn]))
        ranked = model.settled(candidates.prompt, outputs, together, cache, known).values
        keys = (ranked, 0 * truth, np.array([len(output) for output in outputs]), truth)
        found.append([truth[key == key.max()].mean() for key in keys])
    return np.mean(found, axis=0).tolist()


def pick_curve(
    model: RewardModel, sets: Sequence[CandidateSet], cache: Store | None
) -> dict[int, dict[str, Estimate]]:
    """For N = 2, 4, 8… up to the largest set. A set with fewer than N gives all it has."""
    scores = set_scores(model, sets, cache)
    largest = max(len(s.outputs) for s in sets)
    bounds = (0, 1) if all(0 <= value <= 1 for s in sets for value in s.truth) else None
    curve = {}
    for size in sorted({min(2**power, largest) for power in range(1, largest.bit_length() + 1)}):
        table = np.array([picks(model, s, own, size, cache) for s, own in zip(sets, scores, strict=True)])
        groups = [s.group for s in sets]
        curve[size] = {name: estimate(table[:, i], groups, bounds=bounds) for i, name in enumerate(PICKERS)}
    return curve
