"""How well each sentence of an output is supported by its prompt's passages, counted in words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from strop.reward.features import passages
from strop.reward.features.cache import cached
from strop.reward.features.passages import Context, terms
from strop.reward.features.source import Block, Example, Vectors
from strop.reward.features.surface import hashed
from strop.store import Store

BUCKETS = 512
BEARING = 2
DENIAL = re.compile(r"\b(no|not|never|none|cannot|without|false)\b|n['’]t\b", re.IGNORECASE)
FAULT_PRIOR = -1.0
# Keeping to the wrong passage looks faithful by every other count, so it must start far behind.
WRONG_PASSAGE = 3


class Counts(NamedTuple):
    """What one sentence has that the passages lack. `nearby` looks only at those that bear on it."""

    words: float
    words_nearby: float
    pairs: float
    triples: float
    figures: int
    figures_nearby: int
    names: int
    names_nearby: int
    denial: bool
    rare_words: int
    off_the_question: float


@dataclass(frozen=True)
class Claim:
    sentence: str
    passage: str
    """The parts of the prompt that bear on it most."""
    support: float
    """From 0 to 1."""


class Grounding:
    identity = "grounding/3"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        prompts = [prompt for prompt, _ in examples]
        rows = cached(cache, self.identity, examples, prompts, lambda new: np.stack([_row(*e) for e in new]))
        blocks = (
            Block(0, 1, 0.3, FAULT_PRIOR),
            Block(0, rows.shape[1] - BUCKETS - 1, 1.5),
            Block(0, BUCKETS, 0.7, linear=BUCKETS),
        )
        return Vectors(rows[:, :0], rows, blocks)


def checked(prompt: str, output: str) -> list[tuple[Claim, Counts]]:
    """Each sentence that could be true or false. There are none if the prompt has nothing to check against."""
    told = passages.context(prompt)
    return [_check(told, sentence) for sentence in passages.claims(output)] if told.binding else []


def least_supported(prompt: str, output: str) -> Claim | None:
    """A wrong figure comes first, or a greeting, which has no word from the passages, would always hide it."""
    ranked = sorted(checked(prompt, output), key=lambda each: (not each[1].figures_nearby, each[0].support))
    return ranked[0][0] if ranked else None


def _check(told: Context, sentence: str) -> tuple[Claim, Counts]:
    def lacking(wanted: set[str]) -> float:
        return sum(map(told.weight, sorted(wanted))) / (sum(map(told.weight, sorted(said))) or 1)

    def novel(runs: Sequence[tuple[str, ...]]) -> float:
        return sum(run not in told.runs for run in runs) / max(len(runs), 1)

    own, bearing = terms(sentence), told.bearing(sentence, BEARING)
    said, nearest = set(own), told.terms[bearing[0]]
    unknown, elsewhere = said - told.places.keys(), said.difference(*(told.terms[i] for i in bearing))
    figures = {term for term in said if term[0].isdigit()}
    names = set(terms(" ".join(passages.NAME.findall(sentence))))
    counts = Counts(
        lacking(unknown),
        lacking(elsewhere),
        novel(list(pairwise(own))),
        novel(passages.triples(own)),
        len(figures & unknown),
        len(figures - nearest),
        len(names & unknown),
        len(names - nearest),
        bool(DENIAL.search(sentence)) != bool(DENIAL.search(told.passages[bearing[0]])),
        sum(len(term) > 3 for term in unknown),
        1 - told.answering[(told.cover(said) + 0.01 * told.answering).argmax()],
    )
    # Each figure or name that is not where it should be halves the support, and more if it is nowhere.
    doubts = (
        counts.figures + counts.figures_nearby + counts.names + counts.names_nearby / 2 + counts.denial / 2
    )
    support = (1 - (counts.words + counts.words_nearby) / 2) * 0.5**doubts
    return Claim(sentence, " ".join(told.passages[i] for i in sorted(bearing)), max(support, 0.0)), counts


def _row(prompt: str, output: str) -> np.ndarray:
    told, found = passages.context(prompt), checked(prompt, output)
    table = np.log1p(
        [(*counts, 1 - claim.support) for claim, counts in found] or np.zeros((1, len(Counts._fields) + 1))
    )
    worst = np.sort(table, 0)[::-1]
    unknown = {term for term in terms(output) if term not in told.places} if found else set()
    said = set(terms(output)) - set(terms(told.question))
    # The share of the passage that best answers the question which the output passes on.
    wanted = told.terms[int(told.answering.argmax())] if found and told.given else frozenset()
    passed_on = sum(map(told.weight, sorted(wanted & said))) / (sum(map(told.weight, sorted(wanted))) or 1)
    invented = told.given and any(counts.figures for _, counts in found)
    astray = min(counts.off_the_question for _, counts in found) if found and told.pointed else 0
    fault = invented + WRONG_PASSAGE * np.clip(3 * astray - 0.3, 0, 1)
    summary = [worst[0], worst[:3].mean(0), table.mean(0), worst[-1], np.log1p(table.sum(0))]
    return np.concatenate([[fault, passed_on, np.log1p(len(unknown))], *summary, hashed(unknown, BUCKETS)])
