"""A sentence embedder in this process, in batches by token count."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from strop.llm import batches, checkpoint
from strop.settings.reward import Precision
from strop.store import key

MAX_PIECES = 32
# Their makers ask for these on the model's card, and leave them out of its files.
PREFIXES = {r"\be5-(small|base|large)(?!-instruct)": "query: ", r"\bnomic-embed-text": "classification: "}


class LocalEmbedder:
    def __init__(self, name: str, precision: Precision | None = None) -> None:
        """Reward models of the first format name no precision, and no prefix that is not in a model's files."""
        self.weights, self.precision = checkpoint(name), precision
        config = self.weights.config
        options = config("config_sentence_transformers.json")
        prompts = options.get("prompts", {})
        names = (options.get("default_prompt_name"), "document", "passage")
        self.prefix: str = next((prompts[name] for name in names if prompts.get(name)), "")
        if precision and not self.prefix:
            self.prefix = next((text for family, text in PREFIXES.items() if re.search(family, name)), "")
        steps = [
            config(f"{step['path']}/config.json")
            for step in config("modules.json")[1:]
            if not step["type"].endswith("Normalize")
        ]
        # An encoder that only pools has the identity that stored reward models know it by.
        decoder = "num_key_value_heads" in config() or "CausalLM" in str(config().get("architectures"))
        pooling = (
            None if decoder or self.prefix or len(steps) > 1 else _plain(config("1_Pooling/config.json"))
        )
        self.identity = f"embedding/1 {self.weights.digest} {pooling or key(steps, self.prefix)}"
        self.identity += f" {precision}" if precision else ""
        self._averages = pooling == "mean"
        self._window = config("sentence_bert_config.json").get("max_seq_length", pooling and 512)

    def probes(self) -> np.ndarray:
        """None are needed: the identity holds a digest of the weights."""
        return np.empty((0, 0))

    @cached_property
    def _model(self) -> Any:
        model = self.weights.sentence_model(self.precision)
        for step in list(model)[1:]:
            step.float()
        return model

    def encode(self, texts: list[str]) -> np.ndarray:
        """A text longer than the model's window is read in pieces, weighted by their length."""
        tokenizer = self._model.tokenizer
        empty = tokenizer.encode("")
        opening = tokenizer("a", return_special_tokens_mask=True).special_tokens_mask.index(0)
        before, after = empty[:opening], empty[opening:]
        prefix = tokenizer.encode(self.prefix, add_special_tokens=False)
        size = (self._window or self._model.max_seq_length) - len(empty) - len(prefix)
        pieces = []
        whole = tokenizer([self.prefix + text for text in texts], add_special_tokens=False, verbose=False)
        for owner, tokens in enumerate(whole.input_ids):
            head, body = before + tokens[: len(prefix)], tokens[len(prefix) :]
            starts = np.arange(0, max(len(body), 1), size)
            spread = np.linspace(0, len(starts) - 1, min(len(starts), MAX_PIECES)).astype(int)
            pieces += [(owner, head + body[start : start + size] + after) for start in starts[spread]]

        sums = np.zeros((len(texts), self._model.get_embedding_dimension()), dtype=np.float32)
        for batch in batches([len(row) for _, row in pieces]):
            owners, rows = zip(*(pieces[i] for i in batch), strict=True)
            np.add.at(sums, list(owners), self._weighted(rows, len(before + prefix) if prefix else 0))
        return sums

    def _weighted(self, rows: Sequence[list[int]], prompt_length: int) -> np.ndarray:
        """Each piece's vector, times its length. Pooling is in full precision, whatever the transformer's is."""
        import torch

        transformer, *steps = self._model
        lengths = torch.tensor([len(row) for row in rows], device=self._model.device)
        width = int(lengths.max())
        ids = lengths.new_tensor([row + [0] * (width - len(row)) for row in rows])
        mask = torch.arange(width, device=ids.device) < lengths[:, None]
        with torch.inference_mode():
            found = transformer({"input_ids": ids, "attention_mask": mask.long()})
            states = found["token_embeddings"].float()
            # Dividing by the length and multiplying again would change the last bit of cached vectors.
            if self._averages:
                return (states * mask[..., None]).sum(1).cpu().numpy()
            found |= {"token_embeddings": states, "prompt_length": prompt_length}
            for step in steps:
                found = found if type(step).__name__ == "Normalize" else step(found)
        return (found["sentence_embedding"] * lengths[:, None]).cpu().numpy()


def _plain(pooling: dict[str, Any]) -> str | None:
    """`mean` or `first`, if that is all that a pooling step does. Its file has had two formats."""
    flags = [
        name.removeprefix("pooling_mode_") for name, on in pooling.items() if on is True and "mode" in name
    ]
    mode = str(pooling.get("pooling_mode") or " ".join(flags) or "mean")
    return {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}.get(mode)


local_embedder = cache(LocalEmbedder)
