"""MR.Q: a prompt encoder, an output encoder, their fusion and a value head, and the loss that trains them.

Every layer holds all the members of an ensemble, so that they train in one pass.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, relu


class Layer(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, outputs, inputs) * spread)
        self.bias = nn.Parameter(torch.zeros(members, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """From (row, input) shared by the members, or (row, member, input), to (row, member, output)."""
        if x.ndim == 2:
            return (x @ self.weight.flatten(0, 1).T).unflatten(1, self.bias.shape) + self.bias
        return torch.einsum("rmi,moi->rmo", x, self.weight) + self.bias


class Standardise(nn.Module):
    """Centres each feature, and scales each block of features to its weight."""

    mean: Tensor
    scale: Tensor
    share: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("mean", "scale", "share"):
            self.register_buffer(name, torch.ones(size))

    def fit(self, x: Tensor, widths: Sequence[int], weights: Sequence[float]) -> None:
        if x.numel():
            deviation = x.std(0)
            self.mean = x.mean(0)
            # The floor keeps a feature that is nearly constant here from exploding elsewhere.
            self.scale = torch.cat([1 / (d + 0.2 * d.mean() + 1e-4) for d in deviation.split(list(widths))])
            self.share = torch.cat(
                [torch.full((n,), w / max(n, 1) ** 0.5) for n, w in zip(widths, weights, strict=True)]
            ).to(x.device)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).mul_(self.scale).clamp_(-8, 8).mul_(self.share)


class MRQ(nn.Module):
    prior: Tensor
    """Fixed weights for raw features that count against an output before any label says so."""
    encoded: Tensor
    """The output's features that its encoder reads. The linear path reads all."""

    def __init__(
        self, prompt_size: int, output_size: int, members: int, width: int, encoded: int | None = None
    ) -> None:
        super().__init__()
        self.prompt_input, self.output_input = Standardise(prompt_size), Standardise(output_size)
        self.prompt_encoder = Layer(members, prompt_size, width, 0.3)
        self.output_encoder = Layer(members, encoded or output_size, width, 0.3)
        self.fusion = Layer(members, 3 * width, width, (3 * width) ** -0.5)
        self.value_head = Layer(members, 2 * width, 1, 0.1)
        # With few labels most of what can be learned is linear, and this path finds it first.
        self.shortcut = Layer(members, output_size, 1, 0)
        self.register_buffer("prior", torch.zeros(output_size))
        self.register_buffer("encoded", torch.arange(encoded or output_size))

    def forward(self, prompt: Tensor, output: Tensor) -> Tensor:
        """Values, shaped (row, member)."""
        expected = output @ self.prior
        prompt, output = self.prompt_input(prompt), self.output_input(output)
        zs = dropout(self.prompt_encoder(prompt), 0.1, self.training)
        za = dropout(self.output_encoder(output[:, self.encoded]), 0.1, self.training)
        # The product lets the prompt decide what counts in an output.
        zsa = relu(self.fusion(torch.cat([zs, za, zs * za], -1)))
        value = self.value_head(torch.cat([zsa, zs * za], -1)) + self.shortcut(output)
        return value.squeeze(-1) + expected[:, None]


def loss(lead: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Bradley-Terry: -log sigmoid(lead), where lead = value(winner) - value(loser); ties have a soft target.

    A thumb is a contest with a rival of value zero, so it trains the same value.
    """
    return (weight * binary_cross_entropy_with_logits(lead, target.expand_as(lead), reduction="none")).mean()
