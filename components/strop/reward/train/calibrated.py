"""From training and validation labels to a calibrated reward model. No test label comes here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strop.labels import Labels
from strop.reward.features import FeatureSet
from strop.reward.model import Calibration, RewardModel
from strop.reward.network import MRQ
from strop.reward.train.corpus import Corpus
from strop.reward.train.loop import Trained, leads, train, values
from strop.scoring import agreement
from strop.settings.reward import TrainSettings

SEARCH_LABELS = 8000
AGREEMENT_PROMPTS = 2000
LARGEST_SET = 32


@dataclass(frozen=True)
class Fit:
    model: RewardModel
    trained: Trained
    penalty: float
    trials: dict[float, Trained]


def fit(
    start: MRQ,
    features: FeatureSet,
    corpus: Corpus,
    labels: Labels,
    validation: Labels,
    settings: TrainSettings,
) -> Fit:
    sample = some_groups(labels, SEARCH_LABELS / len(labels))
    held_out = some_groups(validation, SEARCH_LABELS / len(validation))
    trials = {
        penalty: train(start, corpus, sample, held_out, settings, penalty) for penalty in settings.penalties
    }
    penalty = min(trials, key=lambda penalty: trials[penalty].validation_loss)
    whole = len(sample) == len(labels)
    trained = trials[penalty] if whole else train(start, corpus, labels, held_out, settings, penalty)
    _centre_members(trained.network, corpus, sample)
    model = RewardModel(
        features, features.describe(), trained.network, _calibrate(trained.network, corpus, validation)
    )
    calibration = replace(model.calibration, agreement=_agreement(model, corpus, validation))
    return Fit(replace(model, calibration=calibration), trained, penalty, trials)


def some_groups(labels: Labels, share: float) -> Labels:
    """About this share of the labels, in whole groups. A smaller share is part of a larger one."""
    groups = np.unique(labels["group_id"])
    return labels[labels["group_id"].isin(groups[: max(1, round(share * len(groups)))])]


def _centre_members(network: MRQ, corpus: Corpus, labels: Labels) -> None:
    """Pairs leave each member's level free, and a difference in level is not uncertainty."""
    levels = values(network, corpus.vectors, corpus.rows(labels)[0]).mean(0)
    bias = network.value_head.bias
    bias.data -= bias.new_tensor(levels - levels.mean())[:, None]


def _calibrate(network: MRQ, corpus: Corpus, validation: Labels) -> Calibration:
    lead = leads(network, corpus, validation).astype(float)
    terms = np.column_stack([lead, validation.is_thumb])
    # A tied pair says nothing of which output wins when one does.
    weight = validation["weight"] * ~validation.is_tie
    extra, offset = agreement.fit_weights(terms, lead, validation["target"].to_numpy(), weight.to_numpy())
    return Calibration(max(1 + float(extra), 0.05), float(offset))


def _agreement(model: RewardModel, corpus: Corpus, validation: Labels) -> tuple[float, ...]:
    pairs = validation.pairs()
    pairs = pairs[pairs["prompt_id"].isin(pairs["prompt_id"].unique()[:AGREEMENT_PROMPTS])]
    if pairs.empty:
        return model.calibration.agreement
    rows, position = np.unique(np.concatenate(corpus.rows(pairs)), return_inverse=True)
    scores = model.score_vectors(corpus.vectors, rows).values
    signals = np.zeros((len(rows), len(agreement.SIGNALS)))
    for found in pd.Series(position).groupby(np.tile(pairs["prompt_id"], 2)).unique():
        own = found[:LARGEST_SET]
        signals[own] = agreement.signals([corpus.examples[row][1] for row in rows[own]], scores[own])
    first, second = np.split(position, 2)
    gaps, lead = signals[first] - signals[second], scores[first] - scores[second]
    # A prompt's pairs share their outputs, so together they weigh less than that many separate ones.
    weight = pairs["weight"] / np.sqrt(pairs.groupby("prompt_id")["weight"].transform("size"))
    return tuple(agreement.fit_weights(gaps, lead, pairs["target"].to_numpy(), weight.to_numpy()).tolist())
