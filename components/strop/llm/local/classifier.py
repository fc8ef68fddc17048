"""A sequence classifier in this process."""

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from strop.errors import InputError
from strop.llm.local.tokens import batches, inert, undated
from strop.llm.local.weights import checkpoint, device
from strop.llm.messages import Message, content_text
from strop.settings.reward import Precision


class Classifier:
    def __init__(self, name: str, precision: Precision) -> None:
        weights = checkpoint(name)
        if "SequenceClassification" not in str(weights.config().get("architectures")):
            raise InputError(
                f"{name} is not a sequence classifier, so it gives no score. Choose a model that is."
            )
        self.tokenizer, self.model = weights.tokenizer(), weights.classifier(precision)
        self.window = min(
            self.tokenizer.model_max_length, getattr(self.model.config, "max_position_embeddings", 2**20)
        )
        # A tokenizer holds its truncation as state.
        self.lock = threading.Lock()

    def pairs(self, pairs: Sequence[tuple[str, str]], tokens: int) -> np.ndarray:
        """Logits for two texts read together."""
        import torch

        with self.lock:
            first, second = map(list, zip(*pairs, strict=True))
            read = self.tokenizer(first, second, truncation=True, max_length=min(tokens, self.window))
        found = np.empty((len(pairs), self.model.config.num_labels), np.float32)
        pads = self.tokenizer.pad_token is not None and self.model.config.pad_token_id is not None
        for batch in batches(list(map(len, read.input_ids)), None if pads else 0):
            rows = {name: [column[i] for i in batch] for name, column in read.items()}
            with torch.inference_mode():
                padded = self.tokenizer.pad(rows, padding=pads, padding_side="right", return_tensors="pt")
                found[batch] = self.model(**padded.to(device())).logits.float().cpu().numpy()
        return found

    def chat(self, messages: Sequence[Message], tokens: int) -> np.ndarray:
        """Logits for a conversation in the model's own template. Too long a one loses its middle."""
        import torch
        from jinja2 import TemplateError

        turns = [
            {"role": m["role"], "content": inert(self.tokenizer, content_text(m.get("content")))}
            for m in messages
        ]
        with self.lock, torch.inference_mode():
            try:
                text = undated(self.tokenizer, turns)
            except TemplateError as error:
                raise InputError(f"The model's chat template refuses this conversation: {error}") from error
            ids = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
            if len(ids) > (most := min(tokens, self.window)):
                ids = ids[: most // 4] + ids[most // 4 - most :]
            return self.model(input_ids=torch.tensor([ids], device=device())).logits[0].float().cpu().numpy()


classifier = cache(Classifier)
