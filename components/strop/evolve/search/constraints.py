"""What a candidate must keep to, checked before any rollout is spent on it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from strop.behaviour import Case
from strop.errors import InputError
from strop.evolve.targets.prompt import headings, leaves_fence_open
from strop.evolve.targets.target import Parts, Target
from strop.reward import Embedder
from strop.settings import Settings

LEFTOVER = re.compile(r"</?(?:think|thinking|text)\b[^>]*>")
QUOTED_WORDS = 8
SHORTEST_ANSWER = 4


@dataclass(frozen=True)
class Breach:
    name: str
    detail: str


@dataclass(frozen=True)
class Constraints:
    target: Target
    settings: Settings
    train: Sequence[Case]
    test: Sequence[Case]

    def breach(self, parts: Parts) -> Breach | None:
        """The first constraint that the parts break, cheapest first. Unchanged parts break none."""
        changed = {name: text for name, text in parts.items() if text != self.target.parts[name]}
        checks = {
            "size": self._size(changed),
            "structure": self._structure(parts, changed),
            "quotes test answers": self._quotes(changed),
            "meaning": self._meaning(changed),
        }
        return next((Breach(name, detail) for name, found in checks.items() for detail in found), None)

    def room(self, name: str) -> int:
        return self.target.room(name, self.settings.evolve)

    def _size(self, changed: Parts) -> Iterator[str]:
        for name, text in changed.items():
            if (size := self.target.size(text)) > self.room(name):
                yield f"{name} has {size:,} {self.target.size_unit}, and the limit is {self.room(name):,}"

    def _structure(self, parts: Parts, changed: Parts) -> Iterator[str]:
        target = self.target
        try:
            if not target.reads_back(parts):
                yield "it would spill out of its place in the file"
        except InputError as error:
            yield str(error).replace(str(target.path), "the file").rstrip(".")
        for name, text in changed.items():
            old = target.parts[name]
            if not text:
                yield f"{name} is empty"
            if left := set(LEFTOVER.findall(text)) - set(LEFTOVER.findall(old)):
                yield f"{name} holds {min(left)}"
            yield from target.faults(name, text)
            if leaves_fence_open(text) and not leaves_fence_open(old):
                yield f"{name} leaves a code fence open"
            if lost := {h.title for h in headings(old)} - {h.title for h in headings(text)}:
                yield f"{name} lost the heading {min(lost)}"

    def _quotes(self, changed: Parts) -> Iterator[str]:
        text = _plain(" ".join(changed.values()))
        if any(phrase in text for phrase in self._held_out):
            yield "it repeats words that only a test example holds"

    def _meaning(self, changed: Parts) -> Iterator[str]:
        """A text that only adds to the starting one still says all that it did, however short that was."""
        least = self.settings.evolve.similarity
        for name, text in changed.items() if least else ():
            if self.target.takes_rules and self.target.parts[name] in text:
                continue
            both = [self.target.in_context(name, each) for each in (self.target.parts[name], text)]
            old, new = self._embedder.embed(both).astype(float)
            if not old @ new >= least:
                yield f"{name} strays from its purpose (similarity {old @ new:.2f}, under {least})"

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.settings.features.embedding)

    @cached_property
    def _held_out(self) -> set[str]:
        """Test answers and runs of test words, but for those that reflection could have learned honestly."""
        seen = _plain(" ".join([self.target.source, *(text for case in self.train for text in _texts(case))]))
        phrases = set()
        for case in self.test:
            answers = map(_plain, [*case.validator.expected, case.ground_truth])
            phrases |= {answer for answer in answers if len(answer.strip()) >= SHORTEST_ANSWER}
            for words in (_plain(text).split() for text in _texts(case)):
                starts = range(len(words) - QUOTED_WORDS + 1)
                phrases |= {f" {' '.join(words[i : i + QUOTED_WORDS])} " for i in starts}
        return {phrase for phrase in phrases if phrase not in seen}


def gist(parts: Parts) -> tuple[tuple[str, ...], ...]:
    """The same for texts that differ only in case, layout, stops and articles: no rollout would tell them apart."""
    words = (re.findall(r"\w+|[^\w\s.,;:*#`-]", text.casefold()) for _, text in sorted(parts.items()))
    return tuple(tuple(word for word in own if word not in ("a", "an", "the", "please")) for own in words)


def _texts(case: Case) -> list[str]:
    return [
        case.prompt,
        *case.validator.expected,
        case.ground_truth,
        case.expected_behavior,
        case.validator.note,
    ]


def _plain(text: str) -> str:
    """Words with a space on each side, so that `in` matches whole words."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])
