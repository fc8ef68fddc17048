"""Whether the passages imply or contradict an output's sentences, by a model trained to say so."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from strop.errors import InputError
from strop.llm import checkpoint, classifier
from strop.reward.features import passages
from strop.reward.features.cache import cached
from strop.reward.features.grounding import Claim, checked
from strop.reward.features.source import Block, Example, Vectors
from strop.settings.reward import EntailmentSettings, Precision
from strop.store import Store

CONTRADICTION_PRIOR = -2.0
SIGNALS = 13
TOKENS = 256


class Entailment:
    def __init__(self, settings: EntailmentSettings, precision: Precision) -> None:
        self.settings, self.precision = settings, precision

    @property
    def identity(self) -> str:
        return f"entailment/1 {checkpoint(self.settings.model).digest} {self.settings.sentences} {self.precision}"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        rows = cached(cache, self.identity, examples, [prompt for prompt, _ in examples], self._rows)
        return Vectors(rows[:, :0], rows, (Block(0, 1, 0.3, CONTRADICTION_PRIOR), Block(0, SIGNALS - 1, 1)))

    def doubtful(self, prompt: str, output: str) -> list[Claim]:
        """The sentences that counting words supports least. One that quotes its passage needs no model."""
        # A user's own text is often a brief for something new, so only sentences that retell it are held to it.
        newest = 1 if passages.context(prompt).given else 0.5
        claims = dict.fromkeys(
            claim
            for claim, counts in checked(prompt, output)
            if claim.sentence not in claim.passage and counts.words <= newest + 1e-9
        )
        return sorted(claims, key=lambda claim: claim.support)[: self.settings.sentences]

    def least_supported(self, prompt: str, output: str) -> Claim | None:
        claims = self.doubtful(prompt, output)
        chances = _chances(self._logits(claims))
        judged = [
            replace(claim, support=float(claim.support + 1 + implied - denied) / 3)
            for claim, (implied, denied, _) in zip(claims, chances, strict=True)
        ]
        return min(judged, key=lambda claim: claim.support, default=None)

    def _logits(self, claims: list[Claim]) -> np.ndarray:
        """For each claim: implied, contradicted, neither."""
        if not claims:
            return np.empty((0, 3))
        named = checkpoint(self.settings.model).config().get("id2label", {})
        columns = {name.lower(): int(number) for number, name in named.items()}
        if columns.keys() != {"entailment", "contradiction", "neutral"}:
            raise InputError(
                f"features.entailment.model must tell entailment, contradiction and neutral apart, and the labels of "
                f"{self.settings.model} are {', '.join(columns) or 'not named'}."
            )
        found = classifier(self.settings.model, self.precision).pairs(
            [(c.passage, c.sentence) for c in claims], TOKENS
        )
        return found[:, [columns["entailment"], columns["contradiction"], columns["neutral"]]]

    def _rows(self, examples: list[Example]) -> np.ndarray:
        claims = [self.doubtful(*example) for example in examples]
        logits = iter(self._logits([claim for own in claims for claim in own]))
        return np.array(
            [
                _row(np.array(list(islice(logits, len(own)))), passages.context(prompt).given)
                for own, (prompt, _) in zip(claims, examples, strict=True)
            ]
        )


def _row(logits: np.ndarray, given: bool) -> list[float]:
    if not len(logits):
        return [0.0] * SIGNALS
    implied, denied, neither = _chances(logits).T
    # A user's own text may be there to be corrected, so contradicting it starts as less of a fault.
    fault = (denied.max() + 0.25 * (1 - implied).mean()) * (1 if given else 0.25)
    tables = (1 - implied, denied, neither, np.logaddexp(0, logits[:, 1:].max(1) - logits[:, 0]) / 5)
    return [fault, *(summary(table) for table in tables for summary in (np.max, np.mean, np.sum))]


def _chances(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))
