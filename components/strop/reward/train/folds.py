"""Folds by group, so that every label is scored by a model that never saw it.

The test split is fold 0, and the model that leaves it out is the one that ships. The other folds' models are
made the same way, each with its own search and early stopping, and serve only to score their fold.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from strop.labels import Labels
from strop.reward.features import FeatureSet
from strop.reward.model import RewardModel
from strop.reward.network import MRQ
from strop.reward.train.calibrated import Fit, fit
from strop.reward.train.corpus import SPOILED, Corpus
from strop.reward.train.origins import best_for_people
from strop.settings.reward import TrainSettings

FOLDS = 5
VALIDATES = 5
"""One in this many of a fold's training groups is kept for early stopping."""
Learner = Callable[[Labels, Labels, Labels], np.ndarray]
"""From training and validation labels to leads for the third set, whose targets it must not read."""


def fold_of(labels: Labels) -> np.ndarray:
    # A group's last four digits chose its split.
    return np.where(labels["split"] == "test", 0, 1 + labels["group_id"].to_numpy() // 10_000 % (FOLDS - 1))


def held_out_leads(labels: Labels, wanted: Labels, learn: Learner) -> pd.Series:
    """A lead for each wanted label, from a model that learned from `labels` outside that label's fold."""
    leads, folds = pd.Series(np.nan, wanted.index), fold_of(wanted)
    for fold in np.unique(folds):
        rest = labels[fold_of(labels) != fold]
        validating = rest["group_id"].isin(np.unique(rest["group_id"])[1::VALIDATES])
        if validating.any():
            leads[folds == fold] = learn(rest[~validating], rest[validating], wanted[folds == fold])
    return leads


def inflation(labels: Labels, scored: Labels) -> float:
    """How much to widen the variance of a mean over `scored`, since its folds learned from each other.

    Two labels that happen to agree count twice, once in each one's score. Where the models have learned only
    noise, that doubles the variance if all they learned from is scored, and adds less as that share falls.
    """
    if scored["fold"].nunique() < 2:
        return 1.0
    return 1 + min(1.0, float(scored["weight"].sum() / labels["weight"].sum()))


def network_learner(
    start: Callable[[Labels], MRQ],
    features: FeatureSet,
    corpus: Corpus,
    made: Labels,
    settings: TrainSettings,
) -> Learner:
    """Train as `strop run` does. Of the spoiled copies in `made`, a fold gets those of its own training groups."""

    def fitted(training: Labels, validation: Labels) -> Fit:
        copies = made[(made["origin"] == SPOILED) & made["group_id"].isin(training["group_id"])]
        hardened = pd.concat([training, copies])
        return fit(start(hardened), features, corpus, hardened, validation, settings)

    def leads(found: Fit, labels: Labels) -> np.ndarray:
        return corpus_leads(found.model, corpus, labels)

    def learn(training: Labels, validation: Labels, held_out: Labels) -> np.ndarray:
        return leads(best_for_people(fitted, leads, training, validation), held_out)

    return learn


def corpus_leads(model: RewardModel, corpus: Corpus, labels: Labels) -> np.ndarray:
    """The model's log-odds that each label's first output wins, or is liked."""
    first, second = np.split(
        model.score_vectors(corpus.vectors, np.concatenate(corpus.rows(labels))).values, 2
    )
    return first - np.where(labels.is_pair, second, 0)
