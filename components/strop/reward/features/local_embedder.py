"""A sentence embedder in this process, in batches by token count."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from strop.llm.local.weights import checkpoint

MAX_PIECES = 32


class LocalEmbedder:
    def __init__(self, name: str) -> None:
        self.weights = checkpoint(name)
        self.first_token = bool(self.weights.config("1_Pooling/config.json").get("pooling_mode_cls_token"))
        self.identity = f"embedding/1 {self.weights.digest} {'first' if self.first_token else 'mean'}"

    def probes(self) -> np.ndarray:
        """None are needed: the identity holds a digest of the weights."""
        return np.empty((0, 0))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        return self.weights.tokenizer(), self.weights.backbone()

    def encode(self, texts: list[str]) -> np.ndarray:
        """A text longer than the model's window is read in pieces, weighted by their length."""
        import torch

        tokenizer, model = self._parts
        window = self.weights.config("sentence_bert_config.json").get("max_seq_length", 512)
        empty = tokenizer.encode("")
        before, after = empty[:1], empty[1:]
        size = window - len(empty)
        pieces = []
        for owner, tokens in enumerate(tokenizer(texts, add_special_tokens=False, verbose=False).input_ids):
            starts = np.arange(0, max(len(tokens), 1), size)
            spread = np.linspace(0, len(starts) - 1, min(len(starts), MAX_PIECES)).astype(int)
            pieces += [(owner, before + tokens[start : start + size] + after) for start in starts[spread]]

        sums = np.zeros((len(texts), model.config.hidden_size), dtype=np.float32)
        for batch in _batches(pieces, 16384 if model.device.type == "cuda" else 1024):
            lengths = torch.tensor([len(tokens) for _, tokens in batch], device=model.device)
            width = int(lengths.max())
            mask = torch.arange(width, device=model.device) < lengths[:, None]
            ids = torch.tensor(
                [tokens + [0] * (width - len(tokens)) for _, tokens in batch], device=model.device
            )
            with torch.inference_mode():
                states = model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
            pooled = (
                states[:, 0] * lengths[:, None] if self.first_token else (states * mask[..., None]).sum(1)
            )
            np.add.at(sums, [owner for owner, _ in batch], pooled.cpu().numpy())
        return sums


def _batches(pieces: list[tuple[int, list[int]]], budget: int) -> Iterator[list[tuple[int, list[int]]]]:
    """Longest first, so that a batch's pieces are alike in length and little is padding."""
    ordered = sorted(pieces, key=lambda piece: -len(piece[1]))
    start = 0
    while start < len(ordered):
        stop = start + max(1, budget // len(ordered[start][1]))
        yield ordered[start:stop]
        start = stop


local_embedder = cache(LocalEmbedder)
