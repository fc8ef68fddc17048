"""Sharpen one prompt: sample, rewrite from the best so far, and keep the winner."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from strop.conversations import Prompt
from strop.errors import ServiceError
from strop.llm import Cancelled, concurrently
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import SAMPLE, Candidate
from strop.sharpen.drawing import Drawing, Sampler
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy, Stopping
from strop.sharpen.selection import Ranking, Selector, selecting, unscored
from strop.sharpen.tasks import Task
from strop.sharpen.templates import Exemplar

log = logging.getLogger(__name__)
Trouble = Literal["failed", "timed_out"]
# A live search returns its best so far at this share of `serve.sharpen_seconds`, past which all of it is lost.
TIME_SHARE = 0.8
# Live scoring queues here, so that work which misses its deadline is dropped and never piles up.
_scoring = ThreadPoolExecutor(8, "score")


@dataclass(frozen=True)
class Sharpening:
    candidates: tuple[Candidate, ...]
    """The original first."""
    chosen: int
    selector: str
    reason: str
    tokens: int
    """Prompt and reply tokens of every call, the judge's included."""
    seconds: float
    """Spent waiting for answers and their scores. Replayed answers count as they did when they were recorded."""
    trouble: Trouble | None = None
    """What cut a live search short."""

    @property
    def winner(self) -> Candidate:
        return self.candidates[self.chosen]

    @property
    def output(self) -> str:
        return self.winner.text

    text = output

    @property
    def failure(self) -> str | None:
        return self.winner.failure

    @property
    def improved(self) -> bool:
        """In the selector's opinion, which is no proof."""
        return self.chosen != 0


def sharpen(
    prompt: Prompt | Task,
    policy: Policy,
    models: Models,
    output: str | Candidate | None = None,
    examples: Sequence[Exemplar] = (),
    max_tokens: int | None = None,
    cancelled: Callable[[], bool] | None = None,
    sampler: Sampler | None = None,
) -> Sharpening:
    """`output` is the answer to beat; without one, that is the first sample. Nothing is stored."""
    task = prompt if isinstance(prompt, Task) else Task(prompt)
    given = [
        Candidate(text, failure=None if text.strip() else "It is empty.") if isinstance(text, str) else text
        for text in (task.outputs if output is None else [output])
    ]
    search = _Search(task, policy, models, given, cancelled)
    unwanted = search.unwanted if cancelled or models.live else None
    room = max_tokens or models.settings.chat.max_tokens
    drawing = Drawing(
        task, policy, models, room, models.first_sample(), unwanted, search.kind == "logprob", sampler
    )
    search.sample(drawing)
    search.rewrite(drawing, examples)
    return search.result()


class _Search:
    def __init__(
        self,
        task: Task,
        policy: Policy,
        models: Models,
        given: list[Candidate],
        cancelled: Callable[[], bool] | None,
    ) -> None:
        self.task, self.policy, self.models, self.cancelled = task, policy, models, cancelled
        limit = min(policy.seconds or math.inf, TIME_SHARE * models.settings.serve.sharpen_seconds)
        self.deadline = time.monotonic() + (limit if models.live else math.inf)
        self.selector = Selector(selecting(policy, task, models), task)
        self.kind, self.name = self.selector.scorer.identity.kind, self.selector.scorer.identity.name
        self.name = self.name if self.kind == "own" else self.kind
        self.candidates, self.ranking, self.seconds = given, Ranking({}), 0.0
        self.trouble: Trouble | None = None
        self.won = False
        self._rank()

    def sample(self, drawing: Drawing) -> None:
        stopping, policy, task = self._stopping(), self.policy, self.task
        one_by_one = stopping or self.kind in ("checks", "own") or policy.token_budget
        wave = policy.wave or (1 if one_by_one else policy.samples)
        alike = isinstance(task, CallerTask) and task.greedy and policy.temperature is None
        most = 1 if alike else policy.samples
        while (drawn := len(self.candidates)) < most and not self._finished():
            undecided = self.selector.settled(self.ranking, drawn) is None
            if (
                stopping
                and undecided
                and self.ranking.scores
                and stopping.reached(self.ranking.values, drawn)
            ):
                return
            end = 1 if policy.wave and not drawn else min(drawn + wave, most)
            self._add([(SAMPLE, partial(drawing.sample, number)) for number in range(drawn, end)])

    def rewrite(self, drawing: Drawing, examples: Sequence[Exemplar]) -> None:
        prose = not isinstance(self.task, CallerTask) or self.task.prose
        for _ in range(self.policy.rounds if self.policy.steps and prose else 0):
            best, count = self.candidates[self.ranking.best], len(self.candidates)
            if self._finished() or best.action or not best.text:
                return
            self._add(
                [(s.template, partial(drawing.rewrite, s, best.text, examples)) for s in self.policy.steps]
            )
            if self.ranking.best < count:
                return

    def result(self) -> Sharpening:
        known = dict(self.selector.known)
        scored = tuple(
            replace(
                c,
                score=self.ranking.scores.get(i),
                review=(c.text in known and known[c.text].feedback) or c.review,
            )
            for i, c in enumerate(self.candidates)
        )
        return Sharpening(
            scored, self.ranking.winner, self.name, self._reason(), self.tokens, self.seconds, self.trouble
        )

    @property
    def tokens(self) -> int:
        judging = sum(score.tokens for score in list(self.selector.known.values()))
        return judging + sum(candidate.tokens for candidate in self.candidates)

    def _stopping(self) -> Stopping | None:
        """The policy's rule, unless it was fitted to the scores of another selector or reward model."""
        stopping, reward = self.policy.stopping, self.models.reward
        unlearned = "own" if self.policy.selector == "own" else "agreement"
        if not stopping or self.kind != ("reward" if stopping.reward_version else unlearned):
            return None
        return stopping if stopping.reward_version in (None, reward and reward.version) else None

    def _finished(self) -> bool:
        if not self.candidates:
            return False
        settled = self.selector.settled(self.ranking, len(self.candidates))
        spent = self.tokens >= (self.policy.token_budget or math.inf)
        return bool(settled or spent or self.trouble or self._late())

    def _late(self) -> bool:
        return bool(self.candidates) and time.monotonic() > self.deadline

    def unwanted(self) -> bool:
        return self.won or self._late() or bool(self.cancelled and self.cancelled())

    def _add(self, calls: list[tuple[str, Callable[[], Candidate]]]) -> None:
        if self.models.live and self.kind in ("checks", "own"):
            return self._race(calls)
        new = list(concurrently(lambda call: self._made(*call), calls, len(calls)))
        self.candidates, started = self.candidates + new, time.monotonic()
        self._rank()
        self.seconds += max(candidate.seconds for candidate in new) + time.monotonic() - started

    def _race(self, calls: list[tuple[str, Callable[[], Candidate]]]) -> None:
        """Score each as it comes. Nothing can beat full marks, so the first to get them stops the others."""
        pool, started = ThreadPoolExecutor(len(calls)), time.monotonic()
        places = {pool.submit(self._made, *call): i for i, call in enumerate(calls, len(self.candidates))}
        pool.shutdown(wait=False)
        self.candidates = self.candidates + [
            Candidate("", s, failure="It was not waited for.") for s, _ in calls
        ]
        for made in as_completed(places):
            self.candidates = [
                made.result() if i == places[made] else c for i, c in enumerate(self.candidates)
            ]
            if not self._rank():
                break
            if not self.ranking.voted and 1 in self.ranking.scores.values():
                self.won = True
                break
        self.seconds += time.monotonic() - started

    def _rank(self) -> bool:
        """Whether it was in time. A live search that cannot score in time keeps the ranking that it had."""
        if not self.models.live:
            self.ranking = self.selector.rank(self.candidates)
            return True
        ranked = _scoring.submit(self.selector.rank, self.candidates)
        try:
            self.ranking = ranked.result(self.models.settings.serve.score_seconds)
        except TimeoutError:
            ranked.cancel()
            self.trouble = "timed_out"
            self.ranking = self.ranking if self.ranking.scores else unscored(self.candidates)
            return False
        return True

    def _made(self, source: str, make: Callable[[], Candidate]) -> Candidate:
        try:
            return make()
        except Cancelled:
            if not self._late() or (self.cancelled and self.cancelled()):
                raise
            self.trouble = "timed_out"
            return Candidate("", source, failure="The policy's time ran out.")
        except ServiceError as error:
            if not self.models.live:
                raise
            log.warning("A candidate could not be drawn. %s", error)
            self.trouble = "failed"
            return Candidate("", source, failure=str(error))

    def _reason(self) -> str:
        ranking, name = self.ranking, self.name
        best = f"Candidate {ranking.best + 1} ({self.candidates[ranking.best].source})"
        figures = f"by {ranking.lead:.2f} on {name}, with an uncertainty of {ranking.uncertainty:.2f}"
        first = self.candidates[0]
        if ranking.voted:
            return f"{best} makes the tool calls that most samples agree on."
        if 0 not in ranking.scores and not first.failure and not ranking.winner:
            scored = self.selector.known.get(first.text)
            reason = f"The original stays. {scored.feedback if scored else 'It was not scored in time.'}"
        elif not ranking.scores and ranking.winner:
            reason = f"{best} could not be scored, but the original failed. {first.failure}"
        elif not ranking.scores:
            reason = f"Every candidate failed. {self.candidates[0].failure}"
        elif 0 not in ranking.scores:
            fate = "failed" if first.failure else "was outvoted"
            reason = f"{best} scored highest on {name}, and the original {fate}."
        elif ranking.winner:
            reason = f"{best} beat the original {figures}."
        elif ranking.best:
            reason = f"The original stays: {best.lower()} led only {figures}."
        else:
            reason = f"The original stays: nothing scored higher on {name}."
        if not self.models.reward and self.policy.selector in (None, "reward") and self.kind != "own":
            reason += f" There is no reward model in use, so {name} chose."
        elif name == "reward" and self.policy.stopping and not self._stopping():
            reason += (
                " The stopping rule was off, since it was tuned for another reward model; run `strop tune`."
            )
        return reason
