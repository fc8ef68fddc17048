"""From embeddings: what an output is about, and whether each of its sentences belongs in it."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from strop.reward.features import passages
from strop.reward.features.cache import cached
from strop.reward.features.embedding import SIGNAL_WEIGHT, WEIGHT, Embedder, unit
from strop.reward.features.source import Block, Example, Vectors
from strop.store import Store

SIGNALS = 26
MOST_PARTS, SHORTEST_PART = 32, 16
ASKED_CHARACTERS = 2000


class Meaning:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder

    @property
    def identity(self) -> str:
        return f"meaning/1 {self.embedder.identity}"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        identity = f"meaning/1 {self.embedder.cached_identity(cache)}"
        rows = cached(cache, identity, examples, [prompt for prompt, _ in examples], self._rows)
        width = (rows.shape[1] - SIGNALS) // 3
        blocks = (
            Block(width, width, WEIGHT),
            Block(0, width, WEIGHT, linear=width),
            Block(0, SIGNALS, SIGNAL_WEIGHT),
        )
        return Vectors(rows[:, :width], rows[:, width:], blocks)

    def _rows(self, examples: list[Example]) -> np.ndarray:
        texts = [[*subject(prompt), *parts(output)] for prompt, output in examples]
        found = iter(self.embedder.embed([text for own in texts for text in own]).astype(np.float32))
        return np.stack([_row(np.stack(list(islice(found, len(own)))), own[2:]) for own in texts])


def subject(prompt: str) -> tuple[str, str]:
    """The question, and what it is asked about: the passages nearest it, or else the turns before it."""
    told = passages.context(prompt)
    asked = told.question[:ASKED_CHARACTERS]
    if not told.given:
        return asked, prompt[-ASKED_CHARACTERS:]
    tools = [text for role, text in passages.turns(prompt)[-1:] if role == "Tool"]
    nearest = [told.passages[i] for i in np.argsort(-told.answering, kind="stable")[:3]]
    return asked, " ".join(tools + nearest)[:ASKED_CHARACTERS]


def parts(output: str) -> list[str]:
    """Its sentences. A short one is joined to the next, and so are those of a very long output."""
    found, shortest = [""], max(SHORTEST_PART, len(output) // MOST_PARTS)
    for sentence in passages.sentences(output):
        if len(found[-1]) >= shortest:
            found.append("")
        found[-1] = f"{found[-1]} {sentence}".lstrip()
    return found


def _row(vectors: np.ndarray, texts: list[str]) -> np.ndarray:
    asked, own = vectors[:2], vectors[2:]
    share = np.array([len(text) + 1 for text in texts], dtype=np.float32)
    share /= share.sum()
    weighted = own * share[:, None]
    whole, to_prompt = unit(weighted.sum(0)[None])[0], (own @ asked.T).max(1)
    closest = max(to_prompt.max(), (asked @ whole).max())
    alike = own @ own.T * (1 - np.eye(len(own)))
    fit = np.maximum(to_prompt, alike.max(1) - 0.1)
    # Where the output might have ended: what comes before and after each such place.
    heads = np.cumsum(weighted, 0)[:-1]
    heads, tails = (unit(heads), unit(weighted.sum(0) - heads)) if len(heads) else (own, own)
    seams = (heads * tails).sum(1)
    tail_fit = np.maximum(seams, (tails @ asked.T).max(1)).min()
    signals = [
        *(asked @ whole),
        closest,
        fit.min(),
        to_prompt[0],
        to_prompt[-1],
        tail_fit,
        seams.min(),
        alike.max(),
        share @ to_prompt,
        # Text that strays stands out at the low end, which a straight line cannot show.
        *(max(level - closest, 0) for level in (0.12, 0.2, 0.3, 0.4)),
        *(max(level - fit.min(), 0) for level in (0.1, 0.2, 0.3)),
        *(max(level - tail_fit, 0) for level in (0.1, 0.2, 0.3)),
        *(share @ np.maximum(level - to_prompt, 0) for level in (0.1, 0.2, 0.3)),
        *(np.log1p(10 * np.maximum(level - fit, 0).sum()) / 10 for level in (0.1, 0.2, 0.3)),
    ]
    # What the straying sentences say, so that labels can tell a greeting from filler.
    straying = np.maximum(0.35 - fit, 0) @ own
    return np.concatenate([asked[0], whole, straying, signals])
