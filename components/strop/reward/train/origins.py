"""Learn from a program's labels only where they do not lead away from people's."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from strop.labels import Labels
from strop.release import MIN_GROUPS, estimate

Model = TypeVar("Model")
FEWEST_TO_TRAIN = 50
ONE_STANDARD_ERROR = 0.16


def best_for_people(
    learn: Callable[[Labels, Labels], Model],
    leads: Callable[[Model, Labels], np.ndarray],
    training: Labels,
    validation: Labels,
) -> Model:
    """What `learn` makes of all the labels or, if that predicts people's better, of people's alone."""
    model = learn(training, validation)
    theirs, held_out = (labels[labels["origin"] == "people"] for labels in (training, validation))
    if not FEWEST_TO_TRAIN <= len(theirs) < len(training) or held_out["group_id"].nunique() < MIN_GROUPS:
        return model
    alone = learn(theirs, held_out)
    mixed, pure = (_losses(leads(each, held_out), held_out) for each in (model, alone))
    # The second was stopped and calibrated on just these labels, so it must win by more than noise.
    return alone if estimate(mixed - pure, held_out["group_id"], ONE_STANDARD_ERROR, None).low > 0 else model


def _losses(leads: np.ndarray, labels: Labels) -> np.ndarray:
    return np.logaddexp(0, leads) - labels["target"].to_numpy() * leads
