"""Folds by group, so that every label is scored by a model that never saw it.

The test split is fold 0, and the model that leaves it out is the one that ships. The other folds' models are
made the same way, each with its own search and early stopping, and serve only to score their fold.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from strop.labels import Labels
from strop.reward.model import RewardModel
from strop.reward.rungs import settle
from strop.reward.train.corpus import Corpus, contests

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


def corpus_leads(model: RewardModel, corpus: Corpus, labels: Labels) -> np.ndarray:
    """The network's log-odds that each label's first output wins, or is liked."""
    first, second = np.split(
        model.score_vectors(corpus.vectors, np.concatenate(corpus.rows(labels))).values, 2
    )
    return first - np.where(labels.is_pair, second, 0)


def settled_leads(model: RewardModel, corpus: Corpus, labels: Labels) -> np.ndarray:
    """The same, after the costly rungs have spoken on the close calls."""
    leads = corpus_leads(model, corpus, labels)
    return settle(model.rungs, contests(labels, corpus.texts), leads, corpus.cache) if model.rungs else leads
