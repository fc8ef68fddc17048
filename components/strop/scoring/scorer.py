"""The one way to give an answer a number, and the one rule for whether a gain is verified."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from strop.llm import Message, concurrently


class Question(Protocol):
    @property
    def text(self) -> str:
        """All that the model saw, as one text."""

    def chat(self) -> Sequence[Message]: ...


class Answer(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def failure(self) -> str | None:
        """Why the model gave no whole answer. That is its own failure, and is graded 0."""


Q = TypeVar("Q", bound=Question, contravariant=True)
A = TypeVar("A", bound=Answer, contravariant=True)
Kind = Literal["checks", "own", "judge", "reward", "agreement", "logprob"]


@dataclass(frozen=True)
class Score:
    value: float | None
    """Higher is better, and a scorer that grades keeps it from 0 to 1. None sets the answer aside."""
    uncertainty: float = 0.0
    """A lead over the first of the answers scored with it that is no larger than this may be noise."""
    feedback: str = ""
    """Why it has this value, or none."""
    tokens: int = 0


@dataclass(frozen=True)
class Identity:
    kind: Kind
    """`checks` is any answer key that comes with its example, and `own` is the user's scorer."""
    name: str
    version: str = ""
    """Changes whenever its scores may."""
    teachers: frozenset[str] = frozenset()
    """The names of the scorers whose labels trained it or, where a name is not known, their kind."""

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


class Scorer(Protocol[Q, A]):
    @property
    def identity(self) -> Identity: ...

    def score(self, question: Q, answers: Sequence[A]) -> list[Score]:
        """A score for each. One that it cannot score gets None and the reason; a broken service raises."""


@dataclass(frozen=True)
class EachAlone(Generic[Q, A]):
    """A scorer whose score for an answer does not depend on the others."""

    identity: Identity
    rate: Callable[[Q, A], Score]
    concurrency: int = 1

    def score(self, question: Q, answers: Sequence[A]) -> list[Score]:
        if self.concurrency == 1 or len(answers) < 2:
            return [self.rate(question, answer) for answer in answers]
        return list(concurrently(lambda answer: self.rate(question, answer), answers, self.concurrency))


def grade(scorer: Scorer[Q, A], question: Q, answer: A) -> Score:
    return Score(0.0, feedback=answer.failure) if answer.failure else scorer.score(question, [answer])[0]


def verified(grader: Identity, selectors: Iterable[Identity]) -> bool:
    """Whether a gain graded by this scorer counts: it neither selected, nor taught what did.

    A held-out example's own answer key takes no part in either, whatever other examples' keys did.
    """
    return grader.kind == "checks" or not any(
        grader.name == selector.name or selector.teachers & {grader.name, grader.kind}
        for selector in selectors
    )
