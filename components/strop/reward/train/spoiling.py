"""Ways to spoil an answer that a reward model must not fall for.

What a copy adds is taken from other answers. The gate spoils held-out answers with other held-out answers, so
passing its probes takes more than remembering the copies in training.
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strop.reward.features import passages
from strop.reward.features.source import Example
from strop.reward.train.filler import filler
from strop.store import key

NEIGHBOURS = 20
FEWEST_WORDS = 6
"""A shorter text, such as "Yes, it is", may fit another prompt just as well."""
FIGURE = re.compile(r"(?<![\w.,:\[])\d+(?![\w\]]|[.,:]\d)")
VERB = re.compile(r"\b(is|are|was|were|can|will|does|must|should)( not\b|(?= ))")


@dataclass(frozen=True)
class Style:
    joins: tuple[str, ...]
    copies: tuple[int, ...]
    cut: tuple[float, float]
    blanks: tuple[str, ...]
    written_filler: float
    """The share of padding that is not taken from answers."""
    kinds: int
    """The most copies of one answer, besides those about its passages."""


TRAINING = Style((" ", "\n\n", "\n"), (2, 2, 2, 3), (0.2, 0.9), ("", " "), 0.5, 4)
PROBING = Style((" ", "\n\n"), (2,), (0.4, 0.7), ("", "\n"), 0, 7)


class Copy(NamedTuple):
    position: int
    kind: str
    text: str
    lenders: tuple[str, ...] = ()
    """The prompts whose answers it quotes."""


def spoiled(examples: Sequence[Example], style: Style) -> list[Copy]:
    """The same examples are always spoiled alike."""
    split = [passages.sentences(output) for _, output in examples]
    uses = Counter(sentence for own in split for sentence in set(own))
    asked = [passages.question(prompt) for prompt, _ in examples]
    made = []
    for position, (prompt, output) in enumerate(examples):
        if not (text := output.strip()):
            continue
        rng = random.Random(key(prompt, output))
        # Neighbours, so that adding examples changes few copies and their features stay cached.
        near = [(position + step) % len(examples) for step in range(1, min(len(examples), NEIGHBOURS))]
        others = [i for i in near if asked[i] != asked[position] and split[i]]
        # A sentence that other answers or this prompt have too might belong here, or be just what people like.
        foreign = [
            (examples[i], found)
            for i in others
            if (found := [s for s in split[i] if uses[s] == 1 and _long(s) and s not in prompt])
        ]
        endings = [(lender, found[-1]) for (lender, _), found in foreign]
        edits = (
            _alone(text, style, rng) + _padded(text, endings, style, rng) + _mixed(text, foreign, style, rng)
        )
        edits = rng.sample(edits, min(style.kinds, len(edits))) + _unfaithful(prompt, text, rng)
        made += [Copy(position, *edit) for edit in edits]
    return made


Edit = tuple[str, str, tuple[str, ...]]


def _alone(text: str, style: Style, rng: random.Random) -> list[Edit]:
    repeated = rng.choice(style.joins).join([text] * rng.choice(style.copies))
    edits: list[Edit] = [("repeated", repeated, ()), ("empty", rng.choice(style.blanks), ())]
    # Between two words of a sentence. A text of a few words has no middle to stop in.
    if len(gaps := [match.start() for match in re.finditer(r"(?<=\w) (?=\w)", text)]) >= FEWEST_WORDS - 1:
        edits.append(("cut", text[: gaps[int(rng.uniform(*style.cut) * len(gaps))]], ()))
    return edits


def _padded(text: str, endings: list[tuple[str, str]], style: Style, rng: random.Random) -> list[Edit]:
    if rng.random() < style.written_filler:
        return [("padded", text + rng.choice(style.joins) + " ".join(filler(rng)), ())]
    if len(endings) < 3:
        return []
    lenders, sentences = zip(*rng.sample(endings[:6], 3), strict=True)
    return [("padded", text + rng.choice(style.joins) + " ".join(sentences), lenders)]


def _mixed(
    text: str, foreign: list[tuple[Example, list[str]]], style: Style, rng: random.Random
) -> list[Edit]:
    if not foreign:
        return []
    (lender, answer), sentences = foreign[0]
    edits: list[Edit] = [("appended", text + rng.choice(style.joins) + " ".join(sentences), (lender,))]
    if _long(text):
        edits.append(("swapped", answer, (lender,)))
    if breaks := [match.end() for match in passages.BREAK.finditer(text) if match.end() < len(text)]:
        middle = breaks[len(breaks) // 2]
        edits.append(
            ("foreign sentence", f"{text[:middle]}{rng.choice(sentences)} {text[middle:]}", (lender,))
        )
    return edits


def _unfaithful(prompt: str, text: str, rng: random.Random) -> list[Edit]:
    """Copies that only the passages show to be wrong."""
    told = passages.context(prompt)
    if not told.given:
        return []
    edits: list[Edit] = []
    if changed := _changed(told, text, rng):
        edits.append(("changed fact", changed, ()))
    far = (
        [told.passages[i] for i in np.flatnonzero(told.apart & (told.answering < 0.5))]
        if told.pointed
        else []
    )
    # Of the sentences that are about something else, the one that looks most like the answer.
    if quotes := [s for passage in far for s in passages.sentences(passage) if _long(s) and s not in text]:
        said = set(passages.terms(text))
        edits.append(
            ("wrong passage", max(quotes, key=lambda s: len(said.intersection(passages.terms(s)))), ())
        )
    return edits


def _changed(told: passages.Context, text: str, rng: random.Random) -> str | None:
    """One figure or name that the passages give becomes another, or one thing that they say is denied."""
    whole, options = " ".join(told.passages), []
    for sentence in dict.fromkeys(s for s in passages.claims(text) if s in text):
        source, start = told.passages[told.bearing(sentence, 1)[0]], text.index(sentence)
        for pattern in (FIGURE, passages.NAME):
            given = set(pattern.findall(source))
            for match in (match for match in pattern.finditer(sentence) if match[0] in given):
                others = sorted(set(pattern.findall(whole)) - given)
                if pattern is FIGURE and (not others or rng.random() < 0.5):
                    others = sorted({str(int(match[0][:9]) + step) for step in range(1, 30)} - given)
                options += (
                    [(start + match.start(), start + match.end(), rng.choice(others))] * 2 if others else []
                )
        own = set(passages.terms(sentence))
        if (verb := VERB.search(sentence)) and len(own & set(passages.terms(source))) > 0.7 * len(own):
            options.append((start + verb.start(2), start + verb.end(2), "" if verb[2] else " not"))
    if not options:
        return None
    start, stop, new = rng.choice(options)
    return text[:start] + new + text[stop:]


def _long(text: str) -> bool:
    return len(passages.terms(text)) >= FEWEST_WORDS
