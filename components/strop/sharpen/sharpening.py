"""Sharpen one prompt: sample, rewrite from the best so far, and keep the winner."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from strop.conversations import Prompt
from strop.llm import Cancelled, Request, concurrently
from strop.sharpen.candidates import SAMPLE, Candidate, generate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy, Stopping
from strop.sharpen.selection import Ranking, Selector, selecting
from strop.sharpen.tasks import Task
from strop.sharpen.templates import Exemplar, rewrite_request

Call = tuple[str, str | None, Request]
"""The candidate's source, its model if not the usual one, and the request."""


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
    """Spent waiting for answers. Replayed ones count as they did when they were recorded."""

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
    output: str | None = None,
    examples: Sequence[Exemplar] = (),
    max_tokens: int | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Sharpening:
    """`output` is the answer to beat; without one, that is the first sample. Nothing is stored."""
    task = prompt if isinstance(prompt, Task) else Task(prompt)
    task = task if output is None else replace(task, outputs=(output,))
    search = _Search(task, policy, models, max_tokens or models.settings.chat.max_tokens, cancelled)
    search.sample()
    search.rewrite(examples)
    return search.result()


class _Search:
    def __init__(
        self,
        task: Task,
        policy: Policy,
        models: Models,
        max_tokens: int,
        cancelled: Callable[[], bool] | None,
    ) -> None:
        self.task, self.policy, self.models, self.max_tokens = task, policy, models, max_tokens
        self.cancelled = cancelled
        self.deadline = time.monotonic() + policy.seconds if models.live and policy.seconds else float("inf")
        self.selector = Selector(selecting(policy, task, models), task)
        self.kind, self.name = self.selector.scorer.identity.kind, self.selector.scorer.identity.name
        self.name = self.name if self.kind == "own" else self.kind
        self.candidates = [
            Candidate(text, failure=None if text.strip() else "It is empty.") for text in task.outputs
        ]
        self.ranking = self.selector.rank(self.candidates) if self.candidates else Ranking({})
        self.first_sample = models.first_sample()
        self.seconds = 0.0

    def sample(self) -> None:
        stopping = self._stopping()
        one_by_one = stopping or self.kind in ("checks", "own") or self.policy.token_budget
        request = Request(self.task.prompt.chat(), self.max_tokens, logprobs=self.kind == "logprob")
        while (drawn := len(self.candidates)) < self.policy.samples and not self._finished():
            if stopping and self.ranking.scores and stopping.reached(self.ranking.values, drawn):
                return
            numbers = range(drawn, drawn + 1 if one_by_one else self.policy.samples)
            self._add([(SAMPLE, None, replace(request, sample=number)) for number in numbers])

    def rewrite(self, examples: Sequence[Exemplar]) -> None:
        settings = self.models.settings
        for _ in range(self.policy.rounds if self.policy.steps else 0):
            before = self.ranking.best
            if self._finished() or not (answer := self.candidates[before].text):
                return
            asking = partial(
                rewrite_request,
                task=self.task.prompt.text,
                answer=answer,
                goal=settings.goal,
                preferences=settings.sharpen.preferences,
                examples=examples,
            )
            room = self.max_tokens + settings.sharpen.review_tokens
            count = len(self.candidates)
            self._add(
                [(s.template, s.model, replace(asking(s.source), max_tokens=room)) for s in self.policy.steps]
            )
            if self.ranking.best < count:
                return

    def result(self) -> Sharpening:
        known = self.selector.known
        scored = tuple(
            replace(
                c,
                score=self.ranking.scores.get(i),
                review=(c.text in known and known[c.text].feedback) or c.review,
            )
            for i, c in enumerate(self.candidates)
        )
        return Sharpening(scored, self.ranking.winner, self.name, self._reason(), self.tokens, self.seconds)

    @property
    def tokens(self) -> int:
        judging = sum(score.tokens for score in self.selector.known.values())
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
        perfect = self.kind in ("checks", "own") and 1 in self.ranking.scores.values()
        return perfect or self.tokens >= (self.policy.token_budget or float("inf")) or self._late()

    def _late(self) -> bool:
        return bool(self.candidates) and time.monotonic() > self.deadline

    def _unwanted(self) -> bool:
        return self._late() or bool(self.cancelled and self.cancelled())

    def _add(self, calls: list[Call]) -> None:
        new = list(concurrently(self._call, calls, len(calls)))
        self.seconds += max(candidate.seconds for candidate in new)
        self.candidates += new
        self.ranking = self.selector.rank(self.candidates)

    def _call(self, call: Call) -> Candidate:
        source, model, request = call
        name = model or self.models.settings.chat.model
        request = replace(
            request,
            sample=self.first_sample + request.sample,
            about=self.task.prompt.text,
            cancelled=self._unwanted if self.cancelled or self.models.live else None,
        )
        try:
            return generate(self.models.model(model), name, request, source)
        except Cancelled:
            if not self._late() or (self.cancelled and self.cancelled()):
                raise
            return Candidate("", source, name, failure="The policy's time ran out.")

    def _reason(self) -> str:
        ranking, name = self.ranking, self.name
        best = f"Candidate {ranking.best + 1} ({self.candidates[ranking.best].source})"
        figures = f"by {ranking.lead:.2f} on {name}, with an uncertainty of {ranking.uncertainty:.2f}"
        if 0 not in ranking.scores and not self.candidates[0].failure:
            reason = f"The original stays. {self.selector.known[self.candidates[0].text].feedback}"
        elif not ranking.scores:
            reason = f"Every candidate failed. {self.candidates[0].failure}"
        elif 0 not in ranking.scores:
            reason = f"{best} scored highest on {name}, and the original failed."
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
