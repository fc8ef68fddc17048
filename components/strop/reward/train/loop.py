"""The training loop, with early stopping on validation loss."""

import copy
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from strop.labels import Labels
from strop.llm import device
from strop.reward.features import Vectors
from strop.reward.network import MRQ, loss
from strop.reward.train.corpus import SPOILED, Corpus
from strop.settings.reward import TrainSettings

STEPS_PER_EPOCH = 24
BATCH_RANGE = (16, 1024)
STANDARDISE_ROWS = 4096
# Few enough to stay in a CPU's cache.
SCORING_ROWS = 256
ENCODER_PENALTY = 0.3
# A spoiled copy need only lose. A steep loss stops pushing once it does, and leaves the real labels be.
SPOILED_STEEPNESS = 8


@dataclass(frozen=True)
class Trained:
    network: MRQ
    curve: list[dict[str, float]]
    """Training and validation loss after each epoch."""
    validation_loss: float


def new_network(corpus: Corpus, labels: Labels, settings: TrainSettings) -> MRQ:
    """Random weights, with inputs scaled to the outputs of these labels."""
    torch.manual_seed(settings.seed)
    vectors = corpus.vectors
    prompt_widths, output_widths, _, priors, linear = zip(*vectors.blocks, strict=True)
    encoded = np.concatenate([np.arange(n) < n - rest for n, rest in zip(output_widths, linear, strict=True)])
    network = MRQ(vectors.prompt.shape[1], len(encoded), settings.members, settings.width, int(encoded.sum()))
    network.encoded, network.prior = (
        torch.tensor(np.flatnonzero(encoded)),
        _tensor(np.repeat(priors, output_widths)),
    )
    network.to(device())
    rows = np.setdiff1d(corpus.rows(labels), [-1])
    sample = rows[:: max(1, len(rows) // STANDARDISE_ROWS)]
    weights = vectors.weights(sample)
    network.prompt_input.fit(_tensor(vectors.prompt[sample]), prompt_widths, weights)
    network.output_input.fit(_tensor(vectors.output[sample]), output_widths, weights)
    # A feature that never varies, as those of passages do where there are none, would keep its random weights.
    varies = np.ptp(vectors.output[sample][:, encoded], axis=0) > 0
    network.output_encoder.weight.data *= _tensor(varies)
    return network


def train(
    start: MRQ,
    corpus: Corpus,
    labels: Labels,
    validation: Labels,
    settings: TrainSettings,
    penalty: float,
) -> Trained:
    """Train a copy of `start`, and return its best epoch. If it is another goal's, weights decay towards it."""
    torch.manual_seed(settings.seed)
    first, second = corpus.rows(labels)
    network, inherited = copy.deepcopy(start), settings.start_from is not None
    target, weight = (_tensor(labels[name].to_numpy())[:, None] for name in ("target", "weight"))
    steepness = _tensor(np.where(labels["origin"] == SPOILED, SPOILED_STEEPNESS, 1))[:, None]
    # Each member weighs each group differently, so that they disagree where labels are few.
    _, group = np.unique(labels["group_id"], return_inverse=True)
    resampled = np.random.default_rng(settings.seed).gamma(
        2, 0.5, (group.max() + 1, len(network.shortcut.bias))
    )
    weight = weight * _tensor(resampled[group])
    anchors = {
        name: p.detach().clone() if inherited else 0
        for name, p in network.named_parameters()
        if "weight" in name
    }
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    # The running average of the weights is what is validated and kept: it is far steadier than they are.
    average = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.95)
    )
    steady = cast(MRQ, average.module)

    best, best_loss, waited, curve = copy.deepcopy(network), float("inf"), 0, []
    if inherited:
        best_loss = validation_loss(start, corpus, validation)
    for _ in range(settings.epochs):
        losses = []
        for batch in torch.randperm(len(labels)).split(
            int(np.clip(len(labels) // STEPS_PER_EPOCH, *BATCH_RANGE))
        ):
            a, b = first[batch.numpy()], second[batch.numpy()]
            rows, position = np.unique(np.concatenate([a, b]), return_inverse=True)
            found = _forward(network.train(), corpus.vectors, rows) * _tensor(rows >= 0)[:, None]
            lead = found[position[: len(a)]] - found[position[len(a) :]]
            error = loss(lead * steepness[batch], target[batch], weight[batch])
            optimiser.zero_grad()
            (error * found.shape[1]).backward()
            _decay(network, anchors, penalty / len(labels))
            optimiser.step()
            average.update_parameters(network)
            losses.append(error.item())
        held_out = validation_loss(steady, corpus, validation)
        curve.append({"train_loss": float(np.mean(losses)), "validation_loss": held_out})
        waited += 1
        if held_out < best_loss - settings.min_delta:
            best, best_loss, waited = copy.deepcopy(steady), held_out, 0
        if waited >= settings.patience:
            break
    return Trained(best.eval(), curve, best_loss)


@torch.no_grad()
def values(network: MRQ, vectors: Vectors, rows: np.ndarray | None = None) -> np.ndarray:
    """Each member's value for each row, shaped (row, member). Row -1, a thumb's rival, has value zero."""
    distinct, position = np.unique(
        np.arange(len(vectors.output)) if rows is None else rows, return_inverse=True
    )
    chunks = np.split(distinct, range(SCORING_ROWS, len(distinct), SCORING_ROWS))
    found = torch.cat([_forward(network.eval(), vectors, chunk) for chunk in chunks]).cpu().numpy()
    return np.where(distinct[:, None] < 0, 0, found)[position]


def leads(network: MRQ, corpus: Corpus, labels: Labels) -> np.ndarray:
    """The ensemble's value of each label's first output over its second."""
    first, second = np.split(values(network, corpus.vectors, np.concatenate(corpus.rows(labels))).mean(1), 2)
    return first - second


def validation_loss(network: MRQ, corpus: Corpus, labels: Labels) -> float:
    target, weight = (_tensor(labels[name].to_numpy()) for name in ("target", "weight"))
    return loss(_tensor(leads(network, corpus, labels)), target, weight / weight.mean()).item()


@torch.no_grad()
def _decay(network: MRQ, anchors: dict[str, Tensor | int], strength: float) -> None:
    """Add the gradient of an L2 penalty on the weights' distance from their anchors."""
    for name, anchor in anchors.items():
        parameter = network.get_parameter(name)
        if parameter.grad is not None:
            share = 1 if name.startswith("shortcut") else ENCODER_PENALTY
            parameter.grad.add_(
                parameter - anchor if isinstance(anchor, Tensor) else parameter, alpha=strength * share
            )


def _forward(network: MRQ, vectors: Vectors, rows: np.ndarray) -> Tensor:
    return network(_tensor(vectors.prompt[rows]), _tensor(vectors.output[rows]))


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, device=device()).float()
