"""Features that need no model: an output's size, repetition, layout, overlap and phrases, and a prompt's words."""

import math
import re
import string
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from strop.reward.features.cache import cached
from strop.reward.features.source import Block, Example, Vectors
from strop.store import Store

BUCKETS, PHRASE_BUCKETS = 512, 1024
TOKEN = re.compile(r"[^\W\d]+|\d+|[^\w ]")
WORD = re.compile(r"\w+")
SENTENCE_END = re.compile(r"(?<=\D[.!?])\s+|(?<=[。！？])(?=.)\s*|\n\s*")
LAYOUT = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^ *[-*•] ",
        r"^ *\d+[.)] ",
        r"^#+ ",
        r"\*\*[^*\n]+\*\*",
        r"^```",
        r"https?://",
        r"\n\n+",
    )
]
EDGES = (".!。！", "?？", "\"'”’", ")]}>", "([{<", "*`#_", ",;:-")


class Asked(NamedTuple):
    words: frozenset[str]
    trigrams: frozenset[tuple[str, ...]]


class Surface:
    identity = "surface/2"

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        prompts = [prompt for prompt, _ in examples]
        rows = cached(cache, self.identity, examples, prompts, lambda new: np.stack([_row(*e) for e in new]))
        blocks = (
            Block(BUCKETS, rows.shape[1] - PHRASE_BUCKETS, 1),
            Block(0, PHRASE_BUCKETS, 1, linear=PHRASE_BUCKETS),
        )
        return Vectors(prompt_words(prompts, cache), rows, blocks)


def prompt_words(prompts: Sequence[str], cache: Store | None) -> np.ndarray:
    return cached(cache, "surface/1", prompts, prompts, lambda new: np.stack([wording(p) for p in new]))


def hashed(items: Iterable[str], buckets: int) -> np.ndarray:
    """Which items are there, each as a sign in a bucket."""
    codes = np.array([zlib.crc32(item.encode()) for item in set(items)], dtype=np.int64)
    return np.bincount(codes // 2 % buckets, codes % 2 * 2 - 1, buckets)


def _row(prompt: str, output: str) -> np.ndarray:
    """Which number an output gives is rarely its manner, so every number is the same word."""
    tokens = ["0" if token[0].isdigit() else token for token in TOKEN.findall(output.strip())]
    edges = [
        f"{name}{n} {part}" for n in range(1, 5) for name, part in (("<", tokens[:n]), (">", tokens[-n:]))
    ]
    phrases = hashed([*tokens, *map(" ".join, pairwise(tokens)), *edges], PHRASE_BUCKETS)
    return np.concatenate([shape(prompt, output), phrases / max(np.linalg.norm(phrases), 1)])


def wording(prompt: str) -> np.ndarray:
    """Which words the end of the prompt has, hashed."""
    present = np.zeros(BUCKETS, dtype=np.float16)
    present[[zlib.crc32(word.encode()) % BUCKETS for word in set(WORD.findall(prompt[-2000:].lower()))]] = 1
    return present


def shape(prompt: str, output: str) -> list[float]:
    text = output.strip()
    words = WORD.findall(text.lower())
    sentences = [part for part in SENTENCE_END.split(text) if part]
    return [
        not text,
        *map(math.log1p, [len(text), *sizes(text)]),
        *(min(len(words) / scale, 1) for scale in (3, 10, 30, 100, 300)),
        *_characters(text),
        *_repetition(text, words, sentences),
        *_overlap(_asked(prompt), words, sentences),
    ]


def sizes(text: str) -> list[int]:
    """Words, sentences, lines, list items and paragraphs, and then each kind of layout."""
    words, sentences = len(WORD.findall(text.lower())), sum(map(bool, SENTENCE_END.split(text)))
    layout = [len(pattern.findall(text)) for pattern in LAYOUT]
    return [words, sentences, text.count("\n") + 1, layout[0] + layout[1], layout[-1] + 1, *layout]


def _characters(text: str) -> list[float]:
    counts = Counter(text)
    tests = (str.isupper, str.islower, str.isdigit, str.isspace, lambda c: not c.isascii())
    kinds = [sum(n for c, n in counts.items() if test(c)) for test in tests]
    return [
        *(n / max(len(text), 1) for n in kinds),
        *(n > 0 for n in kinds),
        *(min(counts[mark], 1) + math.log1p(counts[mark]) / 2 for mark in string.punctuation),
        *(bool(edge) and edge in marks for edge in (text[:1], text[-1:]) for marks in EDGES),
        *(test(edge) for edge in (text[:1], text[-1:]) for test in tests[:3]),
    ]


def _repetition(text: str, words: list[str], sentences: list[str]) -> list[float]:
    def repeated(items: Sequence[object]) -> float:
        return 1 - len(set(items)) / len(items) if items else 0

    encoded = text.encode()
    runs = repeated(_runs(words, 6))
    opening = text[: min(60, len(text) // 2 - 1)]
    return [
        repeated(words),
        repeated(list(pairwise(words))),
        runs,
        min(runs * 4, 1),
        repeated(sentences),
        len(text) > 3 and opening in text[len(opening) :],
        len(zlib.compress(encoded, 1)) / (len(encoded) + 16),
        len(text) / (len(words) + 1) / 10 if len(text) < 30 * (len(words) + 1) else 3,
    ]


def _overlap(asked: Asked, words: list[str], sentences: list[str]) -> list[float]:
    def share(part: set[str] | frozenset[str], whole: set[str] | frozenset[str]) -> float:
        return len(part & whole) / len(part) if part else 0

    # Short words are mostly grammar, and shared by any two texts.
    content = {word for word in words if len(word) > 3}
    half = len(words) * 2 // 3
    known = asked.words.union(words[:half])
    last = {word for word in WORD.findall(sentences[-1].lower()) if len(word) > 3} if sentences else set()
    trigrams = set(_runs(words, 3))
    return [
        share(content, asked.words),
        share({word for word in asked.words if len(word) > 3}, content),
        not content & asked.words,
        share({word for word in words[half:] if len(word) > 3}, known),
        share(last, asked.words),
        len(trigrams & asked.trigrams) / max(len(trigrams), 1),
        len(trigrams & asked.trigrams) / max(len(asked.trigrams), 1),
        share({word for word in asked.words if word.isdigit()}, set(words)),
    ]


@lru_cache(maxsize=64)
def _asked(prompt: str) -> Asked:
    words = WORD.findall(prompt[-20_000:].lower())
    return Asked(frozenset(words), frozenset(_runs(words, 3)))


def _runs(words: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))
