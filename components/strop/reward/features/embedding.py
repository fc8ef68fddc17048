"""Sentence embeddings of the prompt and of the output, each taken alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from strop.reward.features import cache as vector_cache
from strop.reward.features import relevance
from strop.reward.features.source import Block, Example, Vectors
from strop.settings.reward import EmbeddingSettings
from strop.store import Store, key

SAME_MODEL = 0.99
# An embedding says what a text is about and little of how good it is, so at full weight it mostly adds noise.
WEIGHT = 0.3
SIGNAL_WEIGHT = 2


class Encoder(Protocol):
    identity: str

    def probes(self) -> np.ndarray: ...

    def encode(self, texts: list[str]) -> np.ndarray: ...


class Embedder:
    def __init__(self, settings: EmbeddingSettings) -> None:
        self.settings = settings
        self._stock: np.ndarray | None = None

    @cached_property
    def backend(self) -> Encoder:
        if self.settings.backend == "local":
            from strop.reward.features.local_embedder import local_embedder

            return local_embedder(self.settings.model)
        from strop.reward.features.remote_embedder import RemoteEmbedder

        return RemoteEmbedder(self.settings)

    @property
    def identity(self) -> str:
        return self.backend.identity

    def fingerprint(self) -> np.ndarray:
        """A unit vector that changes when a server's model does; empty for one in this process."""
        probes = self.backend.probes()
        return unit(probes).ravel()[: vector_cache.MAX_WIDTH] / np.sqrt(max(len(probes), 1))

    def embed(
        self, texts: Sequence[str], cache: Store | None = None, prompts: Sequence[str] | None = None
    ) -> np.ndarray:
        """Unit vectors. `prompts` says whose each text is, if the texts are not prompts themselves."""
        return self._embedded(self.cached_identity(cache), texts, cache, prompts or texts)

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        """Each example's finished row is cached too, so that scoring it again is one look-up."""
        identity, prompts = self.cached_identity(cache), [prompt for prompt, _ in examples]
        rows = vector_cache.cached(
            cache,
            f"{identity} {relevance.IDENTITY}",
            examples,
            prompts,
            lambda new: self._rows(identity, new, cache),
        )
        width = (rows.shape[1] - relevance.SIGNALS) // 2
        blocks = (Block(width, width, WEIGHT), Block(0, relevance.SIGNALS, SIGNAL_WEIGHT))
        return Vectors(rows[:, :width], rows[:, width:], blocks)

    def _rows(self, identity: str, examples: Sequence[Example], cache: Store | None) -> np.ndarray:
        """An output is embedded as its body and its last two sentences, since filler gathers at the end."""
        parts = [relevance.parts(output) for _, output in examples]
        texts = [text for (prompt, _), own in zip(examples, parts, strict=True) for text in (prompt, *own)]
        owners = [prompt for prompt, _ in examples for _ in range(4)]
        found = (
            self._embedded(identity, texts, cache, owners).astype(np.float32).reshape(len(examples), 4, -1)
        )
        if self._stock is None:
            self._stock = self.embed(relevance.STOCK_PHRASES, cache).astype(np.float32)
        prompt, pieces = found[:, 0], found[:, 1:]
        lengths = np.array([[len(text) + 1 for text in own] for own in parts], dtype=np.float32)
        whole = unit(np.einsum("np,npd->nd", lengths, pieces))
        return np.hstack([prompt, whole, relevance.signals(prompt, pieces, whole, lengths, self._stock)])

    def _embedded(
        self, identity: str, texts: Sequence[str], cache: Store | None, prompts: Sequence[str]
    ) -> np.ndarray:
        return vector_cache.cached(
            cache, identity, texts, prompts, lambda new: unit(self.backend.encode(new))
        )

    def cached_identity(self, store: Store | None) -> str:
        """For a server, the identity under which the model now behind the name has its vectors."""
        if store is None or not (fingerprint := self.fingerprint()).size:
            return self.identity
        name = key("fingerprint", self.identity)
        for model, seen in vector_cache.versions(store, name).items():
            if same_model(fingerprint, seen):
                return f"{self.identity} {model}"
        model = key(fingerprint.tolist())
        vector_cache.write(store, model, [(name, name, fingerprint)])
        return f"{self.identity} {model}"


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def same_model(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape or not first.size:
        return first.shape == second.shape
    return float(unit(np.array([first, second], dtype=float)).prod(0).sum()) >= SAME_MODEL
