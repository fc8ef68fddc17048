"""Frozen text features for MR.Q, from sources that can be combined."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from strop.errors import ServiceError
from strop.progress import progress
from strop.reward.features.embedding import Embedder, same_model
from strop.reward.features.entailment import Entailment
from strop.reward.features.format1 import relevance as first_relevance
from strop.reward.features.format1 import surface as first_surface
from strop.reward.features.grounding import Claim, Grounding, least_supported
from strop.reward.features.meaning import Meaning
from strop.reward.features.pretrained import PretrainedScore
from strop.reward.features.reader import Reader
from strop.reward.features.source import Example, FeatureSource, Vectors
from strop.reward.features.surface import Surface
from strop.settings.reward import FeatureSettings, Precision, SourceName
from strop.store import Store

__all__ = ["Example", "FeatureSet", "Vectors"]

FORMAT = 2
# Examples are computed and cached this many at a time, which is the most work a crash can lose.
CHUNK = 512


class FeatureSet:
    def __init__(self, settings: FeatureSettings, format: int = FORMAT) -> None:
        """`format` is that of the reward model which will read them."""
        self.settings, self.format = settings, format

    @cached_property
    def precision(self) -> Precision:
        from strop.llm import quickest

        return self.settings.precision or quickest()

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.settings.embedding, self.precision if self.format > 1 else None)

    @cached_property
    def sources(self) -> dict[SourceName, FeatureSource]:
        settings = self.settings
        known: dict[SourceName, FeatureSource]
        if self.format == 1:
            known = {
                "reader": Reader(settings.reader, None),
                "embedding": first_relevance.Relevance(self.embedder),
                "surface": first_surface.Surface(),
            }
        else:
            known = {
                "reader": Reader(settings.reader, self.precision),
                "entailment": Entailment(settings.entailment, self.precision),
                "pretrained": PretrainedScore(settings.pretrained, self.precision),
                "embedding": Meaning(self.embedder),
                "grounding": Grounding(),
                "surface": Surface(),
            }
        return {name: source for name, source in known.items() if name in settings.chosen}

    @property
    def identity(self) -> str:
        return " + ".join(source.identity for source in self.sources.values())

    def only(self, names: Iterable[SourceName]) -> "FeatureSet":
        return FeatureSet(self.settings.model_copy(update={"sources": tuple(names)}), self.format)

    def describe(self) -> dict[str, Any]:
        """What a model records about its features, in order to make them again and to refuse others."""
        fingerprint = self.embedder.fingerprint() if "embedding" in self.sources else np.empty(0)
        settings = self.settings.model_dump(
            mode="json", exclude={"embedding": {"api_key"}, "pretrained": {"api_key"}}
        )
        return {
            "settings": settings | {"sources": list(self.sources), "precision": self.precision},
            "identity": self.identity,
            "fingerprint": fingerprint.round(5).tolist(),
        }

    def least_supported(self, prompt: str, output: str) -> Claim | None:
        """The sentence that the prompt's passages support least, if it has passages."""
        source = self.sources.get("entailment")
        found = source.least_supported(prompt, output) if isinstance(source, Entailment) else None
        return found or least_supported(prompt, output)

    def matches(self, description: dict[str, Any]) -> bool:
        now = self.describe()
        fingerprints = np.array(now["fingerprint"]), np.array(description["fingerprint"])
        return now["identity"] == description["identity"] and same_model(*fingerprints)

    def vectors(self, examples: Sequence[Example], cache: Store | None = None) -> Vectors:
        vectors = self.attempt(examples, cache)
        if (failed := vectors.failed()).any():
            prompt, output = examples[int(failed.argmax())]
            raise ServiceError(
                f"{self.settings.embedding.model} gave no usable vector for the prompt {prompt[:60]!r} or its "
                f"output {output[:60]!r} ({failed.sum()} of {len(examples)} failed). The rest were kept."
            )
        return vectors

    def attempt(self, examples: Sequence[Example], cache: Store | None = None) -> Vectors:
        """As `vectors`, but an example that fails gets NaN and stops nothing."""
        # In order of prompt, so that a prompt's outputs meet in one chunk and it is read once.
        order = sorted(range(len(examples)), key=lambda i: examples[i][0])
        starts = range(0, len(order), CHUNK)
        whole = Vectors(np.empty((0, 0)), np.empty((0, 0)), ())
        for start in progress(starts, "Reading texts", len(starts)):
            rows = order[start : start + CHUNK]
            parts = [source.vectors([examples[i] for i in rows], cache) for source in self.sources.values()]
            if not start:
                sizes = np.sum([(part.prompt.shape[1], part.output.shape[1]) for part in parts], axis=0)
                prompt, output = (np.empty((len(order), size), np.float16) for size in sizes)
                whole = Vectors(prompt, output, tuple(block for part in parts for block in part.blocks))
            whole.prompt[rows] = np.hstack([part.prompt for part in parts])
            whole.output[rows] = np.hstack([part.output for part in parts])
        return whole
