"""Format 1's surface features: today's, and whether an output has the phrases and sizes that its prompt names."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from strop.reward.features import surface
from strop.reward.features.cache import cached
from strop.reward.features.source import Block, Example, Vectors
from strop.store import Store

QUOTED = re.compile(r"[\"“`]([^\"”`\n]{1,80})[\"”`]|(?<!\w)'([^'\n]{1,80})'(?!\w)")
NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class Surface:
    identity = "surface/1"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        prompts = [prompt for prompt, _ in examples]
        words = surface.prompt_words(prompts, cache)
        shapes = cached(
            cache,
            self.identity,
            examples,
            prompts,
            lambda new: np.array([surface.shape(*e) + _as_asked(*e) for e in new]),
        )
        return Vectors(words, shapes, (Block(surface.BUCKETS, shapes.shape[1], 1),))


def _as_asked(prompt: str, output: str) -> list[float]:
    (quoted, numbers), text = _asked(prompt), output.strip().lower()
    sizes = surface.sizes(output.strip())[:5]
    found = [phrase in text for phrase in quoted]
    gaps = [min((math.log((size + 1) / (n + 1)) for n in numbers), key=abs, default=0) for size in sizes]
    return [
        sum(found) / max(len(found), 1),
        bool(found) and all(found),
        any(text.startswith(phrase) for phrase in quoted),
        any(text.rstrip(".!\"'").endswith(phrase) for phrase in quoted),
        *(size in numbers for size in sizes),
        *(math.tanh(4 * gap) for gap in gaps),
    ]


@lru_cache(maxsize=64)
def _asked(prompt: str) -> tuple[list[str], list[int]]:
    text = prompt[-20_000:].lower()
    words = surface.WORD.findall(text)
    numbers = {int(word) for word in words if word.isdecimal() and len(word) < 5}
    numbers |= {n for n, word in enumerate(NUMBER_WORDS, 1) if word in words}
    quoted = [phrase for groups in QUOTED.findall(text) if (phrase := "".join(groups).strip(" .,!"))]
    return quoted[:20], sorted(numbers)
