"""The one comparison: two versions answer the same examples under one scorer, until the result is settled."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from strop.conversations import Output, Prompt, clipped
from strop.errors import ServiceError, StropError
from strop.labels import offers
from strop.llm import concurrently, redact
from strop.progress import progress
from strop.release import sequential, slices
from strop.release.changed import Changed, Shown, totals
from strop.release.statistics import Estimate, difference
from strop.release.verdict import MIN_GROUPS, Constraint, Evidence
from strop.scoring import Answer, Identity, Question, Score, Scorer, grade, verified
from strop.store import Store, key

log = logging.getLogger(__name__)
Q = TypeVar("Q", bound=Question)
A = TypeVar("A", bound=Answer)
MAX_UNSCORED = 0.1
FEW_UNSCORED = "few unscored"
GIVE_UP_AFTER = 8
SELECTED_BY = "selected by"
"""The note that names the scorers which chose a version, and those which taught them."""

Side = Callable[[Q, int], A]
"""A version: it answers a question, given which repeat that is. A StropError sets the example aside."""


@dataclass(frozen=True)
class Example(Generic[Q]):
    question: Q
    prompt: Prompt
    """The question as it is stored for a blind review."""
    group: Hashable
    category: str = ""


@dataclass(frozen=True)
class Graded(Generic[A]):
    answer: A | None
    """None when the version could not be run. The score's feedback then says why."""
    score: Score


@dataclass(frozen=True)
class Pair(Generic[Q, A]):
    """Both versions' answers to an example, and their scores."""

    example: Example[Q]
    candidate: A
    incumbent: A
    scores: tuple[float, float]
    feedback: tuple[str, str]

    @property
    def change(self) -> slices.Change:
        return slices.Change(self.scores[0] - self.scores[1], self.example.group, self.example.category)

    @property
    def changed(self) -> Changed:
        new, old = map(Shown, (self.candidate.text, self.incumbent.text), self.scores, self.feedback)
        return Changed.of(self.example.prompt, old, new, self.example.category)


@dataclass(frozen=True)
class Comparison(Generic[Q, A]):
    candidate: Side[Q, A]
    incumbent: Side[Q, A]
    scorer: Scorer[Q, A]
    selectors: Sequence[Identity] = ()
    """The scorers that chose the candidate, or that choose either version's answers."""
    concurrency: int = 1

    def play(self, turns: Sequence[tuple[Example[Q], int]]) -> tuple[list[Pair[Q, A]], list[str]]:
        """The pairs, and a reason for each turn that is left out because a side has no score."""
        # The two take turns to go first, so that neither always meets a warmer server.
        sides = (self.candidate, self.incumbent)
        work = [(s, e.question, n) for i, (e, n) in enumerate(turns) for s in sides[:: (-1) ** i]]
        found = list(progress(graded(self.scorer, work, self.concurrency), "Comparing", len(work)))
        pairs, reasons = [], []
        for i, (example, _) in enumerate(turns):
            new, old = found[2 * i : 2 * i + 2][:: (-1) ** i]
            if new.answer and old.answer and new.score.value is not None and old.score.value is not None:
                scores, feedback = (
                    (new.score.value, old.score.value),
                    (new.score.feedback, old.score.feedback),
                )
                pairs.append(Pair(example, new.answer, old.answer, scores, feedback))
            else:
                reasons.append((new if new.score.value is None else old).score.feedback)
        return pairs, reasons

    def run(
        self,
        examples: Sequence[Example[Q]],
        alpha: float,
        repeats: int = 1,
        margin: float = 0.0,
        strict: bool = False,
        early: bool = True,
        patient: bool = False,
    ) -> tuple[Evidence, list[Pair[Q, A]]]:
        """Evidence for the gate, and the pairs behind its lead.

        It is a group-sequential test: a few planned looks, which share `alpha`. The evidence carries the level
        of the look that it stopped at, so the gate's interval holds however early that was.
        """
        turns = [(example, repeat) for repeat in range(repeats) for example in _interleaved(examples)]
        looks = sequential.plan(len(turns), alpha, early)
        stages = (turns[start:end] for start, end in pairwise([0, *(look.end for look in looks)]))
        pairs: list[Pair[Q, A]] = []
        unscored: list[str] = []
        passed = False
        for look, stage in zip(looks, stages, strict=True):
            played, reasons = self.play(stage)
            pairs, unscored = pairs + played, unscored + reasons
            if not pairs and len(unscored) >= 2 * GIVE_UP_AFTER:
                break
            if len({pair.example.group for pair in pairs}) >= MIN_GROUPS:
                found = lead(pairs, look.level)
                passed = found.low > -margin
                if sequential.settled(found, look, looks[-1], margin, patient):
                    break
        if not pairs:
            raise ServiceError(
                f"No example could be scored, so nothing was compared. {''.join(unscored[:1])}"
            )
        # A category that looks worse, or is barely seen, goes on for as long as it does. These runs stay out of
        # the overall lead, which would be flattered by a second chance for its worst part.
        seen = list(pairs)
        for stage in stages if passed else ():
            cleared = set() if strict else slices.cleared([pair.change for pair in seen])
            played, reasons = self.play([turn for turn in stage if turn[0].category not in cleared])
            seen, unscored = seen + played, unscored + reasons
        total = len(seen) + len(unscored)
        for reason, count in Counter(unscored).most_common(1):
            log.warning("%d of %d examples were set aside: %s", count, total, clipped(redact(reason), 300))
        few = len(unscored) <= MAX_UNSCORED * total or None
        constraints = [Constraint(FEW_UNSCORED, few, f"{len(unscored)} of {total} examples were set aside")]
        if any(example.category for example in examples):
            constraints.append(slices.none_worse([pair.change for pair in seen], strict))
        notes: dict[str, Any] = {"runs": 2 * total, "runs_planned": 2 * len(turns), "errors": len(unscored)}
        notes["graded by"] = self.scorer.identity.name
        notes[SELECTED_BY] = sorted({name for each in self.selectors for name in (each.name, *each.teachers)})
        changed = [pair.changed for pair in seen if pair.change.gap]
        return Evidence(
            candidate=[pair.scores[0] for pair in pairs],
            incumbent=[pair.scores[1] for pair in pairs],
            groups=[str(pair.example.group) for pair in pairs],
            constraints=tuple(constraints),
            verified=verified(self.scorer.identity, self.selectors),
            margin=margin,
            level=look.level,
            changed=changed,
            notes=notes | totals(changed),
        ), pairs


def graded(
    scorer: Scorer[Q, A], work: Sequence[tuple[Side[Q, A], Q, int]], concurrency: int
) -> Iterator[Graded[A]]:
    """Answer and grade each, in order. Nothing but errors means a broken service, which stops the work."""

    def one(turn: tuple[Side[Q, A], Q, int]) -> tuple[Graded[A], bool]:
        (side, question, repeat), answer = turn, None
        try:
            answer = side(question, repeat)
            return Graded(answer, grade(scorer, question, answer)), False
        except StropError as error:
            return Graded(answer, Score(None, feedback=str(error))), True

    errors = 0
    results: Any = concurrently(one, work, concurrency)
    with closing(results):
        for found, broke in results:
            errors = errors + 1 if broke else 0
            if errors == min(GIVE_UP_AFTER, len(work)):
                raise ServiceError(f"{errors} runs in a row ended in an error. {found.score.feedback}")
            yield found


def lead(pairs: Sequence[Pair[Q, A]], alpha: float = 0.025) -> Estimate:
    ours, theirs = np.array([pair.scores for pair in pairs]).T
    return difference(ours, theirs, [str(pair.example.group) for pair in pairs], alpha)


def regression(pairs: Sequence[Pair[Q, A]]) -> str | None:
    """What is clearly worse, overall or in a category, if anything is."""
    overall, categories = lead(pairs), slices.none_worse([pair.change for pair in pairs])
    if overall.high < 0:
        return f"{overall.percent(signed=True)} points, n={overall.n}"
    return None if categories.passed else categories.detail


def offer_for_review(store: Store, answers: Iterable[tuple[Prompt, A, A]], names: tuple[str, str]) -> None:
    """Store two versions' answers without labels, so that they come up blind on the Compare page."""
    pairs = [
        (prompt, Output(first.text, names[0]), Output(second.text, names[1]))
        for prompt, first, second in answers
        if first.text != second.text and not (first.failure or second.failure)
    ]
    offers.offer(store, pairs)


def _interleaved(examples: Sequence[Example[Q]]) -> list[Example[Q]]:
    """A fixed shuffle in which every category is spread evenly, so that each look is a fair sample."""
    sizes, seen = Counter(example.category for example in examples), Counter[str]()
    places = []
    for example in sorted(examples, key=lambda example: key(example.prompt.text, example.group)):
        places.append(((seen[example.category] + 0.5) / sizes[example.category], example))
        seen[example.category] += 1
    return [example for _, example in sorted(places, key=lambda place: place[0])]
