"""Held-out prompts, and the scorer that grades the answers to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from strop.conversations import Split
from strop.errors import InputError
from strop.llm import concurrently
from strop.progress import progress
from strop.release import MIN_GROUPS, Comparison, Evidence, Example, Pair, Side, gate, offer_for_review
from strop.scoring import Identity, Kind, Scorer, grade, verified
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy
from strop.sharpen.selection import selecting
from strop.sharpen.sharpening import Sharpening, sharpen
from strop.sharpen.tasks import Task, stored_tasks
from strop.sharpen.tune.traffic import logged_tasks, reach
from strop.store import Store


@dataclass(frozen=True)
class Played:
    """How one strategy did on each task. An answer that could not be graded has NaN."""

    results: Sequence[Sharpening]
    truth: np.ndarray

    @property
    def tokens(self) -> np.ndarray:
        return np.array([result.tokens for result in self.results])


@dataclass(frozen=True)
class Exam:
    tasks: Sequence[Task]
    grader: Scorer[Task, Candidate | Sharpening]
    models: Models

    @property
    def groups(self) -> np.ndarray:
        return np.array([task.group_id for task in self.tasks])

    @property
    def source(self) -> str:
        return "logged requests" if isinstance(self.tasks[0], CallerTask) else "stored prompts"

    @property
    def base(self) -> Policy:
        """One answer, under the selector that a policy gets: the reward model if there is one, so that the user's
        scorer is left to verify."""
        settings = self.models.settings
        own = settings.sharpen.selector == "own" or (settings.scorer.by and not self.models.reward)
        if own:
            return Policy("own", scorer=settings.scorer.shareable)
        return Policy("reward" if self.models.reward else "agreement")

    @property
    def verified(self) -> bool:
        return verified(self.grader.identity, self.selectors(replace(self.base, samples=2)))

    def selectors(self, *policies: Policy) -> list[Identity]:
        """The scorers that choose among answers under these policies."""
        choosing = [self._filled(policy) for policy in policies if policy.samples > 1 or policy.steps]
        return [selecting(policy, Task(self.tasks[0].prompt), self.models).identity for policy in choosing]

    def side(self, policy: Policy, models: Models | None = None) -> Side[Task, Sharpening]:
        return lambda task, _: sharpen(unaided(task), self._filled(policy), models or self.models)

    def truth(self, task: Task, answer: Candidate | Sharpening) -> float:
        value = grade(self.grader, task, answer).value
        return np.nan if value is None else value

    def play(self, policy: Policy, models: Models | None = None) -> Played:
        answer = self.side(policy, models)

        def work(task: Task) -> tuple[Sharpening, float]:
            result = answer(task, 0)
            return result, self.truth(task, result)

        done = concurrently(work, self.tasks, self.models.settings.chat.concurrency)
        results, truth = zip(*progress(done, policy.describe().capitalize(), len(self.tasks)), strict=True)
        return Played(results, np.array(truth))

    def compare(
        self,
        store: Store,
        asset: str,
        sides: Sequence[Side[Task, Sharpening]],
        selectors: Sequence[Identity],
        margin: float = 0.0,
    ) -> tuple[Evidence, list[Pair[Task, Sharpening]]]:
        """The gate's evidence for the first side over the second, with the tokens that each spent."""
        comparison = Comparison[Task, Sharpening](
            sides[0], sides[1], self.grader, selectors, store.settings.chat.concurrency
        )
        examples = [Example(task, task.prompt, task.group_id) for task in self.tasks]
        evidence, pairs = comparison.run(examples, gate.next_alpha(store, asset), margin=margin)
        if not evidence.verified:
            answers = ((pair.example.prompt, pair.candidate, pair.incumbent) for pair in pairs)
            offer_for_review(store, answers, (f"new {asset}", f"earlier {asset}"))
        ours, theirs = np.mean([(pair.candidate.tokens, pair.incumbent.tokens) for pair in pairs], axis=0)
        costs = {"tokens": round(ours), "tokens before": round(theirs)}
        return replace(evidence, notes=costs | evidence.notes), pairs

    def graded(self, *truths: np.ndarray) -> np.ndarray:
        """Which tasks have a grade in every one of these."""
        known = ~np.isnan(np.column_stack(truths)).any(1)
        if known.mean() < 0.5:
            remedy = (
                "Mend it"
                if self.grader.identity.kind == "own"
                else "Set chat.judge_model to a stronger model"
            )
            raise InputError(
                f"The scorer {self.grader.identity.name} gave no verdict on most answers. {remedy}."
            )
        return known

    def _filled(self, policy: Policy) -> Policy:
        return policy if policy.selector else replace(policy, selector=self.base.selector)


def unaided(task: Task) -> Task:
    """Its checks are held back from whatever selects, and its answers are drawn afresh."""
    return replace(task, checks=(), outputs=())


def record_replies(policy: Policy, store: Store, tasks: Sequence[Task]) -> None:
    """Make the calls that playing a policy will make, so that it finds their replies recorded."""
    answer = partial(sharpen, policy=policy, models=Models.of(store))
    list(concurrently(answer, map(unaided, tasks), store.settings.chat.concurrency))


def programmatic_exam(store: Store, models: Models, split: Split) -> Exam | None:
    """Graded by the user's scorer, or else by the prompts' checks."""
    kind: Kind = "own" if store.settings.scorer.by else "checks"
    limit = store.settings.sharpen.held_out
    tasks = _tasks(store, split) if kind == "own" else stored_tasks(store, split, limit=limit, checkable=True)
    return Exam(tasks, models.scorer(kind, grading=True), models) if len(tasks) >= MIN_GROUPS else None


def held_out_exam(store: Store, models: Models, split: Split) -> Exam:
    """Graded by a program; else by `chat.judge_model`; else, unverified, by the reward model that selects."""
    if exam := programmatic_exam(store, models, split):
        return exam
    if len(tasks := _tasks(store, split)) < MIN_GROUPS:
        raise InputError(_too_few(store, split, len(tasks)))
    if not (store.settings.chat.judge_model or models.reward):
        raise InputError(
            "Nothing can grade the answers. Give a scorer with --by, give the prompts checks, set "
            "chat.judge_model, or promote a reward model."
        )
    kind: Kind = "judge" if store.settings.chat.judge_model else "reward"
    return Exam(tasks, models.scorer(kind, grading=True), models)


def _tasks(store: Store, split: Split) -> Sequence[Task]:
    """Logged requests where there are enough, and otherwise stored prompts."""
    settings = store.settings.sharpen
    asked = logged_tasks(store, split) if settings.tune_on == "traffic" else []
    if len({task.group_id for task in asked}) >= MIN_GROUPS:
        return asked
    stored = stored_tasks(store, split, limit=settings.held_out)
    return max(asked, stored, key=len) if len(stored) < MIN_GROUPS else stored


def _too_few(store: Store, split: Split, count: int) -> str:
    chat = store.settings.chat
    found = reach(store, Policy(model=chat.model, temperature=chat.temperature))
    if found and found.open.mean < 0.5:
        return (
            f"Too few logged requests can be sharpened: {found.notes()['left alone']}. "
            "A policy is tuned for one model, which STROP_CHAT__MODEL names."
        )
    return (
        f"The goal {store.settings.goal} has {count} {split} prompts, and this needs {MIN_GROUPS}; about 100 "
        "different ones in all give that. Serve more traffic, add logs with `strop import FILE`, or give "
        "prompts with `strop tune FILE`."
    )
