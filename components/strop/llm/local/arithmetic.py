"""The numbers that a model's matrix products are made with, and the quickest way to make them here.

Every machine can use every precision, so a reward model is read as it was trained. Only the speed differs:
a processor without 8-bit instructions multiplies the same integers as floats.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.fft import dct
from scipy.linalg import hadamard
from torch import Tensor, nn

from strop.llm.local.weights import device
from strop.settings.reward import Precision

OFFSET = 128
MIXED = 64
# Numbers past four and a half times their row's root mean square are rare, and are clipped.
UNIT_STEP = 4.5 / 127
# These call their layers. Other families may use a layer's weights directly, and stay in float32.
FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "bert", "roberta", "xlm_roberta", "deberta_v2"}


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))


def has_int8() -> bool:
    """Without VNNI, x86's 8-bit products overflow, and they are slow too."""
    found = torch.cpu.get_capabilities()
    return has_onednn() and bool(found.get("avx512_vnni") or found.get("avx_vnni"))


def quickest() -> Precision:
    return "int8" if device() == "cpu" and has_int8() else "float32"


def matmul(first: Tensor, second: Tensor) -> Tensor:
    """A processor without bfloat16 makes the same product far quicker in float32."""
    if first.is_cpu and not torch.cpu.get_capabilities().get("avx512_bf16"):
        return (first.float() @ second.float()).to(first.dtype)
    return first @ second


def mixed(rows: Tensor, size: int = MIXED) -> Tensor:
    """Spread each column over its neighbours, or a few huge ones would leave the rest no steps when rounded.

    The mixing is a rotation, so doing it to both inputs and weights leaves their product as it was.
    """
    size = math.gcd(rows.shape[1], size, MIXED)
    return matmul(rows.reshape(-1, size), _rotation(size, rows.dtype, rows.device)).view(rows.shape)


def rotated(rows: Tensor, back: bool = False) -> Tensor:
    """Spread each column over all the others. `back` undoes it."""
    size = math.gcd(rows.shape[1], MIXED)
    across = _across(rows.shape[1] // size, rows.device)
    return ((across.T if back else across) @ mixed(rows).unflatten(1, (-1, size))).flatten(1)


def rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes, and each row's step. A token is rounded alone, so that no text is affected by its batch."""
    steps = rows.abs().amax(1, keepdim=True).float().clamp_min_(1e-12) / 127
    return _bytes(rows.float().mul_(1 / steps)), steps


def rounded_units(rows: Tensor, floor: float) -> tuple[Tensor, float]:
    """The same for rotated rows, each first divided by its root mean square."""
    squares = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square_() / rows.shape[1]
    return _bytes((rows * (squares.add_(floor).rsqrt_() / UNIT_STEP)).clamp_(-127, 127)), UNIT_STEP


class Int8Weights:
    def __init__(self, weight: Tensor) -> None:
        self.steps = weight.abs().amax(1).clamp_min(1e-12) / 127
        self.native, self.zeros = weight.is_cpu and has_int8(), torch.zeros(len(weight), dtype=torch.long)
        integers = (weight / self.steps[:, None]).round_().to(torch.int8).contiguous()
        self.integers = torch.ops.onednn.qlinear_prepack(integers, None) if self.native else integers

    def times(
        self, rows: Tensor, step: float = 1.0, kind: torch.dtype = torch.float32, swish: bool = False
    ) -> Tensor:
        if self.native:
            return torch.ops.onednn.qlinear_pointwise(
                rows, step, OFFSET, self.integers, self.steps, self.zeros, None,
                1.0, 0, kind, "swish" if swish else "none", [], "",
            )  # fmt: skip
        found = ((rows.float() - OFFSET) @ self.integers.float().T).mul_(self.steps * step)
        return (nn.functional.silu(found) if swish else found).to(kind)


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weights = Int8Weights(mixed(layer.weight.detach().to(device()).float()))
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()
        self.offset = bias.to(device()).float()

    def forward(self, x: Tensor) -> Tensor:
        rows, steps = rounded(mixed(x.reshape(-1, x.shape[-1]).bfloat16()))
        found = self.weights.times(rows)
        return torch.addcmul(self.offset, found, steps, out=found).view(*x.shape[:-1], -1)


class PackedLinear(nn.Module):
    """float32, with the weights laid out for oneDNN."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().float(), 256)
        self.offset = None if layer.bias is None else layer.bias.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, "none", [], "")


def prepared(model: Any, precision: Precision) -> Any:
    """The model on the device. With `int8`, all but the products of its repeated layers is in float32."""
    if precision == "bfloat16":
        return model.bfloat16().to(device()).eval()
    for stack in [part for part in model.modules() if isinstance(part, nn.ModuleList)]:
        for parent in [part for part in stack.modules() if _family(part) in FAMILIES]:
            for name, layer in list(parent.named_children()):
                if type(layer) is nn.Linear:
                    setattr(parent, name, _linear(layer, precision))
    return model.float().to(device()).eval()


def _linear(layer: nn.Linear, precision: Precision) -> nn.Module:
    if precision == "int8":
        return Int8Linear(layer)
    return PackedLinear(layer) if device() == "cpu" and has_onednn() else layer


def _family(module: nn.Module) -> str:
    return type(module).__module__.rpartition("modeling_")[2]


def _bytes(rows: Tensor) -> Tensor:
    """Unsigned, because oneDNN has only a reference kernel, thousands of times slower, for signed inputs."""
    # Beside 2 ** 23 a float holds whole numbers only, so adding it rounds into the lowest byte.
    return rows.add_(2**23 + OFFSET).view(torch.int32).to(torch.uint8)


@cache
def _rotation(size: int, kind: torch.dtype, place: torch.device) -> Tensor:
    return torch.tensor(hadamard(size) / size**0.5, dtype=kind, device=place)


@cache
def _across(size: int, place: torch.device) -> Tensor:
    return torch.tensor(dct(np.eye(size), norm="ortho"), dtype=torch.float32, device=place)
