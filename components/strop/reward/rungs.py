"""The costly rungs of the ladder: a large reader and a judge, asked only about close calls."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from strop.errors import ServiceError
from strop.llm import ChatModel, PromptTooLong, chat_model, concurrently
from strop.reward.features.reader import Reader
from strop.scoring import judge
from strop.settings.chat import ChatSettings
from strop.settings.reward import ReaderSettings
from strop.store import Store

log = logging.getLogger(__name__)
LIVE_SECONDS = 30
_reading = threading.Lock()


class Contest(NamedTuple):
    prompt: str
    first: str
    second: str | None
    """None for a thumb."""


class Opinion(Protocol):
    @property
    def name(self) -> str: ...

    def of(self, contests: Sequence[Contest], cache: Store | None) -> np.ndarray:
        """How far it favours each first output, or NaN where it cannot say."""

    def saved(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Rung:
    opinion: Opinion
    within: float
    """A lead smaller than this is a close call."""
    trust: float
    weight: float
    """A close call's new lead is `trust` times the old one, and `weight` times the opinion."""
    offset: float = 0.0
    """Added for a thumb."""

    def settled(self, leads: np.ndarray, opinions: np.ndarray, thumb: np.ndarray) -> np.ndarray:
        asked = (np.abs(leads) < self.within) & ~np.isnan(opinions)
        return np.where(asked, self.trust * leads + self.weight * opinions + self.offset * thumb, leads)


Remembered = dict[tuple[str, Contest], float]


def settle(
    rungs: Sequence[Rung],
    contests: Sequence[Contest],
    leads: np.ndarray,
    cache: Store | None,
    known: Remembered | None = None,
) -> np.ndarray:
    """Each rung in turn is asked about the contests that are still close. `known` keeps its answers."""
    known = {} if known is None else known
    thumb = np.array([contest.second is None for contest in contests])
    for rung in rungs:
        name = rung.opinion.name
        close = (
            c
            for c, lead in zip(contests, leads, strict=True)
            if abs(lead) < rung.within and c.first != c.second
        )
        if new := [contest for contest in dict.fromkeys(close) if (name, contest) not in known]:
            known.update(zip([(name, contest) for contest in new], rung.opinion.of(new, cache), strict=True))
        leads = rung.settled(leads, np.array([known.get((name, c), np.nan) for c in contests]), thumb)
    return leads


def differences(
    contests: Sequence[Contest], values: Callable[[list[tuple[str, str]]], np.ndarray]
) -> np.ndarray:
    """From a value for each distinct output. A thumb's rival has zero."""
    examples = list(dict.fromkeys((c.prompt, text) for c in contests for text in c[1:] if text is not None))
    found: dict[tuple[str, str | None], float] = dict(zip(examples, values(examples), strict=True))
    return np.array([found[c.prompt, c.first] - found.get((c.prompt, c.second), 0) for c in contests])


@dataclass(frozen=True)
class LargeReader:
    """A line through the states of a second reader."""

    reader: Reader
    identity: str
    weights: np.ndarray = field(repr=False)
    offset: float

    @property
    def name(self) -> str:
        return "large reader"

    def of(self, contests: Sequence[Contest], cache: Store | None) -> np.ndarray:
        with _reading:
            return differences(
                contests, lambda e: self.reader.vectors(e, cache).output @ self.weights + self.offset
            )

    def saved(self) -> dict[str, Any]:
        return {
            "reader": self.reader.settings.model_dump(mode="json"),
            "precision": self.reader.precision,
            "identity": self.identity,
            "weights": self.weights.tolist(),
            "offset": self.offset,
        }


@dataclass(frozen=True)
class Judge:
    """The user's LLM. It compares two outputs in both orders or, where the labels are thumbs, rates each."""

    chat: ChatSettings = field(repr=False)
    model: str
    compares: bool
    rubric: str | None = None

    @property
    def name(self) -> str:
        return "judge"

    def of(self, contests: Sequence[Contest], cache: Store | None) -> np.ndarray:
        """Without a cache, someone is waiting: an LLM that is down or slow then leaves a close call as it was."""
        chat = self.chat if cache else self.chat.model_copy(update={"timeout": LIVE_SECONDS, "retries": 0})
        llm = chat_model(chat, self.model, cache, live=cache is None)
        try:
            if self.compares:
                return np.array(
                    list(concurrently(lambda c: self._compared(llm, c), contests, llm.concurrency))
                )
            return differences(
                contests,
                lambda e: np.array(
                    list(concurrently(lambda one: self._rated(llm, *one), e, llm.concurrency))
                ),
            )
        except ServiceError as error:
            if cache:
                raise
            log.warning("The judge %s was not heard on a close call. %s", self.model, error)
            return np.full(len(contests), np.nan)

    def saved(self) -> dict[str, Any]:
        return {"model": self.model, "compares": self.compares, "rubric": self.rubric}

    def _compared(self, llm: ChatModel, contest: Contest) -> float:
        if contest.second is None:
            return np.nan
        try:
            found = judge.compare(llm, contest.prompt, contest.first, contest.second, self.rubric)
        except (judge.NoVerdict, PromptTooLong):
            return np.nan
        return {"a": 1.0, "b": -1.0, "tie": 0.0}[found.preferred]

    def _rated(self, llm: ChatModel, prompt: str, output: str) -> float:
        value = judge.rate(llm, prompt, output, self.rubric).value
        return np.nan if value is None else 4 * value - 2


def saved(rung: Rung) -> dict[str, Any]:
    return vars(rung) | {"opinion": rung.opinion.saved()}


def loaded(fields: dict[str, Any], chat: ChatSettings) -> Rung:
    own = fields["opinion"]
    opinion: Opinion
    if "reader" in own:
        reader = Reader(ReaderSettings(**own["reader"]), own["precision"])
        opinion = LargeReader(reader, own["identity"], np.array(own["weights"], np.float32), own["offset"])
    else:
        opinion = Judge(chat, **own)
    return Rung(opinion, **{name: value for name, value in fields.items() if name != "opinion"})
