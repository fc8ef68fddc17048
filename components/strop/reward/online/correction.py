"""The challenger: the champion with a linear correction, fitted to the latest labels.

It is fitted afresh at every look, so it has no state to lose, and a deleted label leaves no trace in it.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from strop.labels import Labels
from strop.llm import device
from strop.reward.model import RewardModel
from strop.reward.train.corpus import Corpus
from strop.reward.train.folds import corpus_leads

WINDOW = 600
HALF_LIFE = 100
"""A label weighs half as much once this many have come after it."""
PENALTY = 2.0
LEAST_TRUST = 0.05
STEEPNESS, SPOILED_WEIGHT = 4, 0.1


@dataclass(frozen=True)
class Terms:
    """What the correction knows of some labels."""

    lead: np.ndarray
    """The champion's."""
    thumb: np.ndarray
    """Columns for base rates: one that marks every thumb, then one for the thumbs of each agent and origin."""
    features: np.ndarray
    """The first output's, less the second's."""

    def __getitem__(self, rows: np.ndarray) -> "Terms":
        return Terms(self.lead[rows], self.thumb[rows], self.features[rows])


@dataclass(frozen=True)
class Correction:
    trust: float
    """Multiplies the champion's lead."""
    offsets: np.ndarray
    weights: np.ndarray

    def leads(self, terms: Terms) -> np.ndarray:
        return self.trust * terms.lead + terms.thumb @ self.offsets + terms.features @ self.weights


def terms_of(champion: RewardModel, corpus: Corpus, labels: Labels) -> Terms:
    first, second = (
        champion.network.output_input(torch.tensor(corpus.vectors.output[rows], device=device()).float())
        .cpu()
        .numpy()
        for rows in corpus.rows(labels)
    )
    peers = pd.get_dummies(labels["origin"] + labels["agent"]).to_numpy()
    thumb = np.column_stack([np.ones(len(labels)), peers]) * labels.is_thumb[:, None]
    return Terms(corpus_leads(champion, corpus, labels), thumb, first - second * labels.is_pair[:, None])


def fit_sides(
    terms: Terms, target: np.ndarray, weight: np.ndarray, spoiled: Terms
) -> tuple[Correction, Correction]:
    """The challenger, and the champion with only its confidence and its base rates refitted. Latest labels last.

    The challenger is tested against that champion, so that it can win only by ranking answers better. It must
    also keep preferring originals to `spoiled` copies.
    """
    weight = weight * 0.5 ** (np.arange(len(target))[::-1] / HALF_LIFE)
    lead, columns = terms.lead, np.column_stack([terms.lead, terms.thumb, terms.features])
    end = 1 + terms.thumb.shape[1]
    plain = np.pad(_logistic(lead, columns[:, :end], target, weight), (0, terms.features.shape[1]))
    # A spoiled copy need only lose, and a steep loss stops pushing once it does.
    copies = STEEPNESS * np.column_stack(
        [spoiled.lead, np.zeros((len(spoiled.lead), end - 1)), spoiled.features]
    )
    ones = np.ones(len(copies))
    full = _logistic(
        np.r_[lead, copies[:, 0]],
        np.r_[columns, copies],
        np.r_[target, ones],
        np.r_[weight, SPOILED_WEIGHT * ones],
    )
    ours, theirs = (Correction(1 + found[0], found[1:end], found[end:]) for found in (full, plain))
    return ours, theirs


def _logistic(lead: np.ndarray, columns: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights for what to add to `lead`. The first column is the lead itself, which is never turned around."""

    def loss(found: np.ndarray) -> tuple[float, np.ndarray]:
        total = lead + columns @ found
        value = weight @ (np.logaddexp(0, total) - target * total) + PENALTY / 2 * found @ found
        return value, (weight * (expit(total) - target)) @ columns + PENALTY * found

    lowest = np.r_[LEAST_TRUST - 1, np.full(columns.shape[1] - 1, -np.inf)]
    return minimize(
        loss, np.zeros(len(lowest)), jac=True, method="L-BFGS-B", bounds=Bounds(lowest), tol=1e-5
    ).x


def applied(champion: RewardModel, correction: Correction) -> RewardModel:
    """An ordinary reward model that scores as the correction does."""
    network, before = copy.deepcopy(champion.network), champion.calibration
    scale = before.scale * correction.trust
    network.shortcut.weight.data += network.shortcut.weight.new_tensor(correction.weights / scale)
    # The agents' own base rates are left behind, since they never change which of two answers is ahead.
    offset = before.offset * correction.trust + float(correction.offsets[0])
    calibration = replace(before, scale=scale, offset=offset)
    return replace(champion, network=network, calibration=calibration, version=None)
