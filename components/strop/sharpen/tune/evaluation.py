"""Live comparisons on test prompts: of sharpening strategies, and of two reward models as selectors."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from strop.release import Constraint, difference, offer_for_review
from strop.sharpen.models import Models
from strop.sharpen.policy import ONE_ANSWER, Policy, Step
from strop.sharpen.tune.exam import Exam, programmatic_exam
from strop.sharpen.tune.leaderboard import Standing, standing, stored_standings
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward import RewardModel

SWEEP = ("critic", "grow", "grows", "devil", "swapi")


def compare_strategies(store: Store, exam: Exam, policy: Policy) -> list[Standing]:
    """One answer, best-of-N for the policy's tokens, the five-template sweep, and the policy."""
    one, ours = exam.play(ONE_ANSWER), exam.play(policy)
    sweep = exam.play(sweep_policy(store))
    if not exam.verified:
        answers = zip((task.prompt for task in exam.tasks), ours.results, one.results, strict=True)
        offer_for_review(store, answers, ("policy", "one answer"))
    rows = {
        "one answer": (one.truth, one.tokens),
        "best of N at equal tokens": at_equal_tokens(exam, ours.tokens.mean() / max(one.tokens.mean(), 1)),
        "five templates": (sweep.truth, sweep.tokens),
        "policy": (ours.truth, ours.tokens),
    }
    return [standing(exam, name, truth, tokens, one.truth) for name, (truth, tokens) in rows.items()]


def sweep_policy(store: Store) -> Policy:
    return Policy(steps=tuple(Step.named(store.settings.sharpen, name) for name in SWEEP))


def at_equal_tokens(exam: Exam, samples: float) -> tuple[np.ndarray, np.ndarray]:
    """Best of 3.4 is best of 4 on four prompts in ten, and best of 3 on the others."""
    below, above = (exam.play(Policy(samples=max(n, 1))) for n in (math.floor(samples), math.ceil(samples)))
    mix = samples % 1
    return (1 - mix) * below.truth + mix * above.truth, (1 - mix) * below.tokens + mix * above.tokens


def reward_check(
    store: Store, candidate: "RewardModel", champion: "RewardModel | None"
) -> tuple[Sequence[Constraint], dict[str, Any]]:
    """For the reward model's gate: its picks among live samples must not score clearly lower.

    Without a program to grade, or an LLM of the user's own, it only shows the approver the last evaluation.
    """
    models = Models(store.settings, candidate, store)
    exam = programmatic_exam(store, models, "test") if store.settings.chat.configured else None
    if exam is None:
        return (), {
            f"last sharpening evaluation, {s.strategy}": f"{s.gain.percent(signed=True)} points, n={s.gain.n}"
            + ("" if s.verified else " (unverified)")
            for s in stored_standings(store, "evaluation")[1:]
        }
    picking = Policy("reward", store.settings.sharpen.samples)
    ours, one = exam.play(picking), exam.play(ONE_ANSWER)
    theirs = exam.play(picking, replace(models, reward=champion)) if champion else one
    known = exam.graded(ours.truth, theirs.truth, one.truth)
    lead, gain = (
        difference(ours.truth[known], other.truth[known], exam.groups[known]) for other in (theirs, one)
    )
    detail = (
        f"its best of {picking.samples} scores {lead.percent(signed=True)} points on {exam.grader.identity.name} "
        f"against {'the champion’s' if champion else 'one answer'}, n={lead.n}"
    )
    notes = {
        "sharpening gain over one answer": f"{gain.percent(signed=True)} points, n={gain.n}"
        + ("" if exam.verified else " (unverified)")
    }
    return [Constraint("sharpens no worse", lead.high >= 0, detail)], notes
