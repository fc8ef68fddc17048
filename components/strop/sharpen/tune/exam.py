"""Held-out prompts, and who grades the answers to them. Nothing may grade its own picks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from strop.conversations.records import Split
from strop.errors import InputError
from strop.llm.client import concurrently
from strop.progress import progress
from strop.release.verdict import MIN_GROUPS
from strop.scoring.checks import passes
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Toolkit
from strop.sharpen.policy import Policy
from strop.sharpen.selection import Selector, rating
from strop.sharpen.sharpening import Sharpening, sharpen
from strop.sharpen.tasks import Task, stored_tasks
from strop.store import Store


@dataclass(frozen=True)
class Grader:
    name: Literal["checks", "judge", "reward"]
    verified: bool
    toolkit: Toolkit

    def grade(self, task: Task, candidate: Candidate) -> float:
        """From 0 to 1, or NaN where the judge gives no verdict. A failed generation gets 0."""
        if candidate.failure:
            return 0.0
        if self.name == "checks":
            return float(passes(task.checks, candidate.text))
        if self.name == "judge":
            found = rating(self.toolkit, task, candidate.text)
            return found.score if found else np.nan
        from strop.reward.model import probability

        return float(probability(Selector("reward", task, self.toolkit).rank([candidate]).values)[0])


@dataclass(frozen=True)
class Played:
    """How one strategy did on each task."""

    results: Sequence[Sharpening]
    truth: np.ndarray

    @property
    def tokens(self) -> np.ndarray:
        return np.array([result.tokens for result in self.results])


@dataclass(frozen=True)
class Exam:
    tasks: Sequence[Task]
    grader: Grader

    @property
    def groups(self) -> np.ndarray:
        return np.array([task.group_id for task in self.tasks])

    def play(self, policy: Policy, toolkit: Toolkit | None = None) -> Played:
        """The checks are held back from whatever selects."""
        kit = toolkit or self.grader.toolkit
        return self.sit(lambda task: sharpen(task.prompt, policy, kit), policy.describe())

    def sit(self, answer: Callable[[Task], Sharpening], description: str) -> Played:
        def work(task: Task) -> tuple[Sharpening, float]:
            result = answer(task)
            return result, self.grader.grade(task, result.winner)

        graded = concurrently(work, self.tasks, self.grader.toolkit.settings.chat.concurrency)
        results, truth = zip(*progress(graded, description.capitalize(), len(self.tasks)), strict=True)
        return Played(results, np.array(truth))


def record_replies(policy: Policy, store: Store, tasks: Sequence[Task]) -> None:
    """Make the calls that playing a policy will make, so that it finds their replies recorded."""
    toolkit = Toolkit.of(store)
    list(
        concurrently(
            lambda task: sharpen(task.prompt, policy, toolkit), tasks, store.settings.chat.concurrency
        )
    )


def graded(*truths: np.ndarray) -> np.ndarray:
    """Which tasks have a grade in every one of these."""
    known = ~np.isnan(np.column_stack(truths)).any(1)
    if known.mean() < 0.5:
        raise InputError(
            "The judge gave no verdict on most answers. Set chat.judge_model to a stronger model."
        )
    return known


def checkable_exam(store: Store, toolkit: Toolkit, split: Split) -> Exam | None:
    tasks = stored_tasks(store, split, limit=store.settings.sharpen.held_out, checkable=True)
    return Exam(tasks, Grader("checks", True, toolkit)) if len(tasks) >= MIN_GROUPS else None


def held_out_exam(store: Store, toolkit: Toolkit, split: Split) -> Exam:
    """Graded by checks; else by `chat.judge_model`; else, unverified, by the reward model that selects."""
    if exam := checkable_exam(store, toolkit, split):
        return exam
    tasks = stored_tasks(store, split, limit=store.settings.sharpen.held_out)
    if len(tasks) < MIN_GROUPS:
        raise InputError(
            f"The goal {store.settings.goal} has {len(tasks)} {split} prompts, and this needs {MIN_GROUPS}; about "
            "100 prompts in all give that. Add some with `strop tune FILE` or `strop bootstrap FILE`."
        )
    if store.settings.chat.judge_model:
        return Exam(tasks, Grader("judge", not (toolkit.reward and _taught_by_judge(store)), toolkit))
    if toolkit.reward:
        return Exam(tasks, Grader("reward", False, toolkit))
    raise InputError(
        "Nothing can grade the answers. Give the prompts checks, set chat.judge_model, or promote a reward model."
    )


def _taught_by_judge(store: Store) -> bool:
    """A judge whose labels trained the reward model has had a part in its picks."""
    sql = """select 1 from outputs o join prompts p on p.id = prompt_id
             where goal_id = %s and (o.elo is not null and elo_origin = 'judge'
                or exists (select from pairs where output_a = o.id and origin = 'judge')
                or exists (select from ratings where output_id = o.id and origin = 'judge')) limit 1"""
    return bool(store.query(sql, [store.goal_id]))
