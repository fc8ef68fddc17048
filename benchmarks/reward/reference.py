"""MR.Q as the co_ai project published it: only the value head trains, on a difference of encodings."""

import numpy as np
import torch
from torch import Tensor, nn

MOST_PAIRS = 1000


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Reference(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.prompt, self.output = _mlp(size, 1024, 512), _mlp(size, 1024, 256)
        self.joint, self.value = _mlp(768, 512, 512), _mlp(512, 1024, 1)

    @torch.no_grad()
    def encode(self, prompt: np.ndarray, output: np.ndarray) -> Tensor:
        zs, za = self.prompt(torch.tensor(prompt).float()), self.output(torch.tensor(output).float())
        return self.joint(torch.cat([zs.relu(), za.relu()], -1))

    @torch.no_grad()
    def score(self, prompt: np.ndarray, output: np.ndarray) -> np.ndarray:
        return self.value(self.encode(prompt, output)).squeeze(-1).numpy()


def train_reference(prompts: np.ndarray, winners: np.ndarray, losers: np.ndarray) -> Reference:
    torch.manual_seed(0)
    model = Reference(prompts.shape[1])
    gaps = (model.encode(prompts, winners) - model.encode(prompts, losers))[:MOST_PAIRS]
    optimiser = torch.optim.Adam(model.value.parameters(), 1e-4)
    best, waited = float("inf"), 0
    for _ in range(20):
        losses = []
        for batch in torch.randperm(len(gaps)).split(16):
            loss = -nn.functional.logsigmoid(model.value(gaps[batch])).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        mean = float(np.mean(losses))
        best, waited = (mean, 0) if mean < best - 1e-4 else (best, waited + 1)
        if waited >= 3:
            break
    return model
