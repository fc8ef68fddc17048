"""Whether recent prompts and scores still look like those from before the reward model was trained."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from strop.conversations import sample_examples
from strop.release import REWARD, Estimate, estimate, history
from strop.reward.model import RewardModel
from strop.store import Store

FEWEST = 40
# Traffic always differs a little. Only a shift that is surely larger than this is worth a warning.
TOLERANCE = 0.1
FOLDS = 5


@dataclass(frozen=True)
class Drift:
    of: Literal["prompts", "scores"]
    separation: Estimate
    """How often a recent example ranks above an earlier one. Without drift it is a half."""
    drifted: bool


def drift(store: Store, model: RewardModel) -> list[Drift]:
    """Nothing until enough has arrived since the model was trained."""
    trained, most = history.made_at(store, REWARD.name, model.version), store.settings.monitor.drift_sample
    earlier, recent = (sample_examples(store, trained, after, most) for after in (False, True))
    size = min(len(earlier), len(recent))
    if size < FEWEST:
        return []
    vectors = model.features.attempt(earlier[:size] + recent[:size], store)
    matched = np.arange(2 * size).reshape(2, size)[:, ~vectors.failed().reshape(2, size).any(axis=0)]
    if matched.shape[1] < FEWEST:
        return []
    scores = model.score_vectors(vectors, matched.ravel()).values.reshape(2, -1)
    prompts = vectors.prompt[matched].astype(np.float32)
    return [_compared("prompts", _recency(prompts)), _compared("scores", scores)]


def _recency(prompts: np.ndarray) -> np.ndarray:
    """Each prompt's place on the line from earlier to recent, with the line drawn through other prompts."""
    prompts = prompts / (prompts.std(axis=(0, 1)) + 1e-6)
    folds = np.arange(prompts.shape[1]) % FOLDS
    places = np.empty(prompts.shape[:2])
    for fold in range(FOLDS):
        earlier, recent = prompts[:, folds != fold].mean(axis=1)
        places[:, folds == fold] = prompts[:, folds == fold] @ (recent - earlier)
    return places


def _compared(of: Literal["prompts", "scores"], values: np.ndarray) -> Drift:
    earlier, recent = values
    separation = estimate((1 + np.sign(recent - earlier)) / 2)
    lower = of == "scores" and separation.high < 0.5 - TOLERANCE
    return Drift(of, separation, lower or separation.low > 0.5 + TOLERANCE)
