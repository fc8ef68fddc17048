"""Sentence embeddings, from a model in this process or on a server."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from strop.reward.features import cache as vector_cache
from strop.settings.reward import EmbeddingSettings, Precision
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
    def __init__(self, settings: EmbeddingSettings, precision: Precision | None = None) -> None:
        self.settings, self.precision = settings, precision

    @cached_property
    def backend(self) -> Encoder:
        if self.settings.backend == "local":
            from strop.reward.features.local_embedder import local_embedder

            return local_embedder(self.settings.model, self.precision)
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
        return vector_cache.cached(
            cache,
            self.cached_identity(cache),
            texts,
            prompts or texts,
            lambda new: unit(self.backend.encode(new)),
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
