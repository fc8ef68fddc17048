"""A linear model whose lead for each label is that of a fit without the label's group.

One inverse gives all of those at once, so every label can help to say whether a source is worth its cost.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from strop.labels import Labels
from strop.reward.network import Standardise
from strop.reward.train.corpus import Corpus
from strop.scoring import agreement

MOST_LABELS = 2500
PENALTIES = (3.0, 12.0, 50.0)
"""For each unit of the features' variance."""


@dataclass(frozen=True)
class Line:
    weights: np.ndarray
    """For standardised features."""
    offset: float
    """Added for a thumb."""
    held_out: np.ndarray


def standardiser(corpus: Corpus, labels: Labels) -> Standardise:
    rows, blocks = np.setdiff1d(corpus.rows(labels), [-1]), corpus.vectors.blocks
    found = Standardise(corpus.vectors.output.shape[1])
    sizes, weights = [b.output_columns for b in blocks], corpus.vectors.weights(rows)
    found.fit(torch.tensor(corpus.vectors.output[rows]).float(), sizes, weights)
    return found


def fit_line(corpus: Corpus, labels: Labels, standardise: Standardise) -> Line:
    """Ridge regression on the labels, scaled to log-odds. Held-out loss picks the penalty."""
    first, second = (
        standardise(standardise.mean.new_tensor(corpus.vectors.output[rows])).cpu().numpy()
        for rows in corpus.rows(labels)
    )
    gaps, thumb = first - second * labels.is_pair[:, None], labels.is_thumb
    target, weight = labels["target"].to_numpy(), labels["weight"].to_numpy()
    liked = np.average(target[thumb], weights=weight[thumb]) if thumb.any() else 0.5
    root, variance = np.sqrt(weight), float(standardise.share.square().sum())
    wanted = root * (target - np.where(thumb, liked, 0.5))
    alike = (gaps @ gaps.T) * np.outer(root, root)
    groups = pd.Series(target).groupby(labels["group_id"].to_numpy()).indices.values()
    lines = []
    for penalty in PENALTIES:
        inverse = np.linalg.inv(alike + penalty * variance * np.eye(len(labels)))
        duals, held_out = inverse @ wanted, wanted.copy()
        for rows in groups:
            held_out[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], duals[rows])
        held_out /= root
        spread = held_out.std() + 1e-9
        scale, offset = agreement.fit_weights(np.c_[held_out / spread, thumb], 0 * target, target, weight)
        scale = max(scale, 0) / spread
        lines.append(Line(scale * (duals * root) @ gaps, float(offset), scale * held_out + offset * thumb))
    return min(lines, key=lambda line: weight @ losses(line.held_out, labels))


def losses(leads: np.ndarray, labels: Labels) -> np.ndarray:
    return np.logaddexp(0, leads) - labels["target"].to_numpy() * leads
