"""MR.Q: a prompt encoder, an output encoder, their fusion and a value head, and the loss that trains them.

Every layer holds all the members of an ensemble, so that they train in one pass.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, relu, softplus

from strop.reward.edits import KINDS

GUARD_DECAY = 0.02
GUARD_STRENGTH = 1.5


class Layer(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, outputs, inputs) * spread)
        self.bias = nn.Parameter(torch.zeros(members, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """From (row, input) shared by the members, or (row, member, input), to (row, member, output)."""
        return torch.einsum("ri,moi->rmo" if x.ndim == 2 else "rmi,moi->rmo", x, self.weight) + self.bias


class Standardise(nn.Module):
    """Centres each feature, and gives each source the same total variance however many columns it has."""

    mean: Tensor
    scale: Tensor
    share: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("mean", "scale", "share"):
            self.register_buffer(name, torch.ones(size))

    def fit(self, x: Tensor, widths: Sequence[int]) -> None:
        if x.numel():
            deviation = x.std(0)
            self.mean = x.mean(0)
            # The floor keeps a feature that is nearly constant here from exploding elsewhere.
            self.scale = torch.cat([1 / (d + 0.2 * d.mean() + 1e-4) for d in deviation.split(list(widths))])
            self.share = torch.cat([torch.full((n,), max(n, 1) ** -0.5) for n in widths]).to(x.device)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.scale).clamp_(-8, 8).mul_(self.share)


class Guard(nn.Module):
    """A penalty for looking spoiled: one logistic detector for each kind of edit.

    It is near zero on ordinary outputs, so it does not fight a liking for long answers. Trained
    together with the labels, the edits lose that fight.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(size, len(KINDS)))
        self.register_buffer("bias", torch.zeros(len(KINDS)))

    def fit(self, x: Tensor, kinds: Tensor) -> None:
        """`kinds` holds each row's place in KINDS, or -1 for an output that people liked."""
        spoiled = (kinds[:, None] == torch.arange(len(KINDS), device=x.device)).float()
        counted = spoiled + (kinds[:, None] < 0)
        weight, bias = self.weight.clone().requires_grad_(), self.bias.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([weight, bias], max_iter=60, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            error = binary_cross_entropy_with_logits(x @ weight + bias, spoiled, counted, reduction="sum")
            total = error + GUARD_DECAY * (weight.square().sum() + bias.square().sum() / 100)
            total.backward()
            return total

        optimiser.step(objective)
        self.weight, self.bias = weight.detach(), bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        return GUARD_STRENGTH * softplus(x @ self.weight + self.bias).sum(-1, keepdim=True)


class MRQ(nn.Module):
    def __init__(self, prompt_size: int, output_size: int, members: int, width: int) -> None:
        super().__init__()
        self.prompt_input, self.output_input = Standardise(prompt_size), Standardise(output_size)
        self.prompt_encoder = Layer(members, prompt_size, width, 0.3)
        self.output_encoder = Layer(members, output_size, width, 0.3)
        self.fusion = Layer(members, 3 * width, width, (3 * width) ** -0.5)
        self.value_head = Layer(members, 2 * width, 1, 0.1)
        # With few labels most of what can be learned is linear, and this path finds it first.
        self.shortcut = Layer(members, output_size, 1, 0)
        self.guard = Guard(output_size)

    def forward(self, prompt: Tensor, output: Tensor) -> Tensor:
        """Values, shaped (row, member)."""
        prompt, output = self.prompt_input(prompt), self.output_input(output)
        zs = dropout(self.prompt_encoder(prompt), 0.1, self.training)
        za = dropout(self.output_encoder(output), 0.1, self.training)
        # The product lets the prompt decide what counts in an output.
        zsa = relu(self.fusion(torch.cat([zs, za, zs * za], -1)))
        value = self.value_head(torch.cat([zsa, zs * za], -1)) + self.shortcut(output)
        return value.squeeze(-1) - self.guard(output)


def loss(first: Tensor, second: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Bradley-Terry: -log sigmoid(value(winner) - value(loser)), with a soft target for ties and split votes.

    A thumb is a contest with a rival of value zero, so it trains the same value.
    """
    lead = first - second
    return (weight * binary_cross_entropy_with_logits(lead, target.expand_as(lead), reduction="none")).mean()
