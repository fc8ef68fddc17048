"""Scores for single labels, the cheap baselines, and the figures made from them."""

import numpy as np
import pandas as pd

from strop.labels import Labels
from strop.release import Estimate, difference, estimate
from strop.reward.model import probability
from strop.scoring import fit_weights

BINS = 10
SIMILAR_LENGTH = 0.25


def correctness(leads: np.ndarray, labels: Labels) -> np.ndarray:
    """From 0 to 1 for each label. A pair is right, wrong or tied for half; a thumb gets 1 - Brier score."""
    target = labels["target"].to_numpy()
    paired = 0.5 + 0.5 * np.sign(leads) * np.sign(target - 0.5)
    return np.where(labels.is_pair, paired, 1 - (probability(leads) - target) ** 2)


def baselines(labels: Labels, training: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Leads from knowing nothing, and from knowing only length.

    On pairs those are chance and longer-wins. On thumbs they are the base rate and a logistic curve in
    length, both fitted to `training`.
    """
    thumbs = training.thumbs()
    target, weight = thumbs["target"].to_numpy(), np.ones(len(thumbs))
    centre = np.log1p(thumbs["first_length"]).sum() / max(len(thumbs), 1)

    def terms(rows: Labels) -> np.ndarray:
        return np.column_stack([np.full(len(rows), 10), np.log1p(rows["first_length"]) - centre])

    rate = terms(labels)[:, :1] @ fit_weights(terms(thumbs)[:, :1], 0 * target, target, weight)
    curve = terms(labels) @ fit_weights(terms(thumbs), 0 * target, target, weight)
    longer = labels["first_length"] - labels["second_length"]
    return np.where(labels.is_pair, 0, rate), np.where(labels.is_pair, longer, curve)


def figures(leads: np.ndarray, labels: Labels, training: Labels) -> dict[str, Estimate]:
    """Each figure beside its baselines, for whichever of pairs and thumbs there are."""
    model, blind, length = (correctness(found, labels) for found in (leads, *baselines(labels, training)))
    groups, paired = labels["group_id"].to_numpy(), labels.is_pair
    found = {}
    if paired.any():
        found["accuracy"] = estimate(model[paired], groups[paired])
        found["longer_wins"] = estimate(length[paired], groups[paired])
        found["lead_over_longer"] = difference(model[paired], length[paired], groups[paired])
    if not paired.all():
        for name, scores in {"thumbs": model, "thumbs_base_rate": blind, "thumbs_by_length": length}.items():
            found[name] = estimate(scores[~paired], groups[~paired])
    return found


def similar_length(labels: Labels) -> np.ndarray:
    lengths = labels[["first_length", "second_length"]].to_numpy()
    return np.ptp(lengths, axis=1) <= SIMILAR_LENGTH * lengths.max(1)


def reliability(leads: np.ndarray, labels: Labels) -> pd.DataFrame:
    """The predicted and observed rates in bins of equal size. A pair is read from its favourite's side."""
    target, paired = labels["target"].to_numpy(), labels.is_pair
    won = np.sign(leads) * np.sign(target - 0.5) / 2 + 0.5
    rates = pd.DataFrame(
        {
            "predicted": probability(np.where(paired, np.abs(leads), leads)),
            "observed": np.where(paired, won, target),
        }
    ).sort_values("predicted")
    grouped = rates.groupby(np.arange(len(rates)) * BINS // len(rates))
    return grouped.mean().assign(n=grouped.size())


def calibration_error(leads: np.ndarray, labels: Labels) -> float:
    bins = reliability(leads, labels)
    return float(np.average((bins["predicted"] - bins["observed"]).abs(), weights=bins["n"]))
