"""Hidden states of packed texts, in which each output sees only its own prompt and itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from strop.llm.local.arithmetic import Int8Weights, matmul, mixed, rotated, rounded, rounded_units
from strop.llm.local.weights import device

# Queries are taken this many at a time, which skips most of the keys that lie ahead of them.
ROWS = 128


class Branch(NamedTuple):
    trunk: slice
    """The tokens that come before it: its prompt's, or none."""
    own: slice


def packable(config: Any) -> bool:
    """Whether tokens meet only in plain attention. A recurrent or convolving layer would leak between texts."""
    windowed = getattr(config, "sliding_window", None)
    return config.model_type in ("llama", "mistral", "qwen2", "qwen3") and not windowed


def visible(branches: Sequence[Branch]) -> Tensor:
    """Which tokens each token sees, as transformers takes it."""
    size = branches[-1].own.stop
    mask = torch.zeros(size, size, dtype=torch.bool)
    for trunk, own in branches:
        mask[own, trunk] = mask[own, own] = True
    return mask.tril()[None, None]


class Int8Llama:
    """Llama's layers with 8-bit products. On a CPU the steps between the products cost as much as they do.

    So the states are kept rotated, which makes every column alike: rounding then needs no search for the
    largest, and a layer's norm becomes part of its weights.
    """

    def __init__(self, model: Any) -> None:
        self.config, self.embed, self.rotary = model.config, model.embed_tokens, model.rotary_emb
        self.layers = [_Layer(layer, model.config) for layer in model.layers]

    @staticmethod
    def takes(config: Any) -> bool:
        plain = config.model_type == "llama" and not config.attention_bias and not config.mlp_bias
        return plain and config.hidden_act == "silu"

    def __call__(
        self, tokens: Tensor, positions: Tensor, branches: Sequence[Branch], kept: Sequence[int]
    ) -> Tensor:
        """The states after each of the `kept` layers, still rotated."""
        x = self.embed(tokens.cpu()).float()
        cos, sin = (part[0].chunk(2, -1)[0] for part in self.rotary(x, positions.cpu()[None]))
        x, turn, states = rotated(x.to(device())), torch.complex(cos, sin)[:, None].to(device()), {}
        for number, layer in enumerate(self.layers, 1):
            layer.add_to(x, turn, branches)
            if number in kept:
                states[number] = x.clone()
        return torch.stack([states[number] for number in kept])


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        def weight(part: Any) -> Tensor:
            return part.weight.detach().to(device()).float()

        attention, mlp = layer.self_attn, layer.mlp
        self.heads, self.groups, self.size = (
            config.num_attention_heads,
            config.num_key_value_heads,
            attention.head_dim,
        )
        self.floor = config.rms_norm_eps
        # Columns that position turns together are put side by side, to be one complex number.
        query, key = (
            weight(part).unflatten(0, (-1, 2, self.size // 2)).transpose(1, 2).flatten(0, 2)
            for part in (attention.q_proj, attention.k_proj)
        )
        value = mixed(weight(attention.v_proj).T.contiguous(), self.size).T
        before, between = weight(layer.input_layernorm), weight(layer.post_attention_layernorm)
        self.turned = Int8Weights(rotated(torch.cat([query * attention.scaling, key]) * before))
        self.value = Int8Weights(rotated(value * before))
        self.attended = Int8Weights(rotated(mixed(weight(attention.o_proj), self.size).T).T)
        self.gate, self.up = (Int8Weights(rotated(weight(p) * between)) for p in (mlp.gate_proj, mlp.up_proj))
        self.down = Int8Weights(rotated(mixed(weight(mlp.down_proj)).T).T)

    def add_to(self, x: Tensor, turn: Tensor, branches: Sequence[Branch]) -> None:
        rows, step = rounded_units(x, self.floor)
        turned = self.turned.times(rows, step).view(len(x), -1, self.size // 2, 2)
        torch.view_as_complex(turned).mul_(turn)
        query, key = turned.flatten(2).bfloat16().split([self.heads, self.groups], 1)
        value = self.value.times(rows, step, torch.bfloat16).view(key.shape)
        rows, steps = rounded(_attention(query, key, value, branches))
        x.addcmul_(self.attended.times(rows), steps)

        rows, step = rounded_units(x, self.floor)
        gate = self.gate.times(rows, step, torch.bfloat16, swish=True)
        rows, steps = rounded(mixed(gate.mul_(self.up.times(rows, step, torch.bfloat16))))
        x.addcmul_(self.down.times(rows), steps)


def _attention(query: Tensor, key: Tensor, value: Tensor, branches: Sequence[Branch]) -> Tensor:
    """Each is shaped (token, head, width). Several heads of queries may share one of keys and values."""
    size, groups, width = key.shape
    queries = query.view(size, groups, -1, width).transpose(0, 1)
    found = query.new_empty(queries.transpose(0, 1).shape)
    ahead = query.new_full((ROWS, ROWS), -torch.inf).triu(1)[:, None]
    for trunk, own in branches:
        keys, values = (torch.cat([part[trunk], part[own]]).transpose(0, 1) for part in (key, value))
        for start in range(own.start, own.stop, ROWS):
            stop = min(start + ROWS, own.stop)
            rows, seen = stop - start, keys.shape[1] - (own.stop - stop)
            scores = matmul(queries[:, start:stop].reshape(groups, -1, width), keys[:, :seen].mT)
            scores.view(groups, rows, -1, seen)[..., -rows:] += ahead[:rows, :, :rows]
            attended = matmul(scores.softmax(-1), values[:, :seen])
            found[start:stop] = attended.view(groups, rows, -1, width).transpose(0, 1)
    return found.view(size, -1)
