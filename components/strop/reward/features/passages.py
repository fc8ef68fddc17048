"""An answer's sentences, a prompt's passages, and which passages bear on which sentence."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

ROLE = re.compile(r"(?:\A|\n\n)(System|Developer|User|Assistant|Tool|Function): ")
BREAK = re.compile(r"(?<=[^\s.][^\s.][.!?])\s+(?![a-z])|(?<=\d[.!?])\s+(?=[A-Z])|(?<=[。！？])\s*|\n\s*")
MARKER = re.compile(r"^[ \t]*(?:[-*•#>]+|\d{1,2}[.)])[ \t]+", re.MULTILINE)
TERM = re.compile(r"\d+(?:[.,]\d+)*|[\u3040-\u9fff]|[^\W\d_]+")
NAME = re.compile(r"(?<=[\w,] )[A-Z][^\W\d_]{2,}")
# An answer cites its passages by number, and that number is no fact.
CITATION = re.compile(
    r"\[\d+\]|\b(?:passage|document|source|step)s? \d+(?:(?:,| and|, and) \d+)*", re.IGNORECASE
)
NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
DIGITS = {word: str(n) for n, word in enumerate(NUMBER_WORDS.split()) if n > 1}
STEM = 5
PASSAGE_WORDS = 45
FEWEST_WORDS, FEWEST_WORDS_TYPED = 20, 70
"""Less than this from the system or tools, or from the user, is an instruction and not something to keep to."""
FEWEST_TERMS = 3


def sentences(text: str) -> list[str]:
    return [part for found in BREAK.split(MARKER.sub("", text)) if (part := found.strip())]


def terms(text: str) -> list[str]:
    """Numbers in one spelling, and the starts of words, so that most inflections match."""
    words = (DIGITS.get(word, word) for word in TERM.findall(CITATION.sub("", text).lower()))
    return [_number(word) if word[0].isdigit() else word.removesuffix("s")[:STEM] or word for word in words]


def claims(output: str) -> list[str]:
    """The sentences that could be true or false. A heading or a question cannot."""
    found = sentences(output)
    return [s for s in found if len(terms(s)) >= FEWEST_TERMS and s[-1] not in ":?"] or found


def turns(prompt: str) -> list[tuple[str, str]]:
    first, *rest = ROLE.split(prompt)
    return [("User", first)] * bool(first or not rest) + list(zip(rest[::2], rest[1::2], strict=True))


def question(prompt: str) -> str:
    return next((text for role, text in reversed(turns(prompt)) if role == "User"), prompt)


def pieces(text: str, most: int) -> list[str]:
    """Its sentences, with a run-on one, such as a JSON record, cut into equal parts of at most this many words."""
    found = []
    for sentence in sentences(text):
        words = sentence.split()
        size = math.ceil(len(words) / math.ceil(len(words) / most))
        found += [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    return found


@dataclass(frozen=True)
class Context:
    """All that the model was told. Its own earlier turns are left out: they prove nothing."""

    question: str
    passages: list[str]
    terms: list[frozenset[str]]
    places: dict[str, list[int]]
    """The passages that have each term."""
    runs: frozenset[tuple[str, ...]]
    """Every two and every three terms in a row."""
    given: bool
    """Whether the system or a tool said enough for an answer to be checked against."""
    binding: bool
    """Whether anyone did: passages may be pasted into the user's message too."""

    def weight(self, term: str) -> float:
        """A short word is mostly grammar, and says little even where it is rare."""
        rarity = math.log(1 + (1 + len(self.passages)) / len(self.places.get(term, [0])))
        return rarity * (2 if term[0].isdigit() else 1 if len(term) > 3 or not term.isascii() else 0.25)

    def cover(self, wanted: set[str]) -> np.ndarray:
        """The weight of the wanted terms that each passage has."""
        found = np.zeros(len(self.passages))
        for term in sorted(wanted & self.places.keys()):
            found[self.places[term]] += self.weight(term)
        return found

    @cached_property
    def answering(self) -> np.ndarray:
        """From 0 to 1, how much of the question each passage has, beside the passage that has most."""
        cover = self.cover(set(terms(self.question))) * self.apart
        return cover / max(cover.max(initial=0), 1e-9)

    @cached_property
    def pointed(self) -> bool:
        """Whether the question has rare words that point to some passages. "Summarise this" has none."""
        asked = {term for term in terms(self.question) if self.apart[self.places.get(term, [])].any()}
        rare = {
            term
            for term in asked
            if len(term) > 3 and len(self.places.get(term, ())) <= 1 + len(self.passages) / 4
        }
        return (
            self.given
            and (self.cover(rare) * self.apart).max() >= 0.3 * sum(map(self.weight, sorted(asked))) > 0
        )

    @cached_property
    def apart(self) -> np.ndarray:
        """Which passages are not the question itself, or a part of it."""
        return np.array([passage not in self.question for passage in self.passages], dtype=bool)

    def bearing(self, sentence: str, most: int) -> list[int]:
        """The passage nearest the sentence, and then those that have what it lacks.

        Its figures take no part in finding the first, or a wrong one would vouch for itself from another passage.
        """
        wanted, chosen = set(terms(sentence)), list[int]()
        whole = sum(map(self.weight, sorted(wanted))) or 1
        while len(chosen) < min(most, len(self.passages)):
            sought = {term for term in wanted if chosen or not term[0].isdigit()}
            # An answer repeats its question's words, and the question is seldom what supports it.
            nearness = self.cover(sought) / whole * np.where(self.apart, 1, 0.5) + 0.1 * self.answering
            nearness[chosen] = -np.inf
            chosen.append(int(nearness.argmax()))
            wanted -= self.terms[chosen[-1]]
        return chosen


@lru_cache(maxsize=16)
def context(prompt: str) -> Context:
    told = [(role, text) for role, text in turns(prompt) if role != "Assistant"]
    passages: list[str] = []
    for paragraph in (part for _, text in told for part in text.split("\n\n")):
        room = 0
        for piece in pieces(paragraph, PASSAGE_WORDS):
            size = len(piece.split())
            if size <= room:
                passages[-1] += " " + piece
            else:
                passages.append(piece)
                room = PASSAGE_WORDS * 2 // 3
            room -= size
    split = [terms(passage) for passage in passages]
    places = defaultdict(list)
    for number, own in enumerate(split):
        for term in set(own):
            places[term].append(number)
    given = sum(len(TERM.findall(text)) for role, text in told if role != "User")
    typed = max((len(TERM.findall(text)) for role, text in told if role == "User"), default=0)
    return Context(
        question(prompt),
        passages,
        [frozenset(own) for own in split],
        dict(places),
        frozenset(run for own in split for run in (*pairwise(own), *triples(own))),
        given >= FEWEST_WORDS,
        given >= FEWEST_WORDS or typed >= FEWEST_WORDS_TYPED,
    )


def triples(own: list[str]) -> list[tuple[str, ...]]:
    return list(zip(own, own[1:], own[2:], strict=False))


def _number(text: str) -> str:
    plain = text.replace(",", "")
    return (plain.rstrip("0").rstrip(".") if "." in plain else plain).lstrip("0") or "0"
