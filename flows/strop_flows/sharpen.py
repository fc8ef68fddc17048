"""Tune a policy or a prompt, and evaluate sharpening on held-out prompts."""

from functools import partial
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact

from strop.errors import InputError, ServiceError, StropError
from strop.release import Attempt, decisions, tracking
from strop.settings import load_settings
from strop.sharpen import (
    Exam,
    Models,
    Policy,
    Standing,
    champion_policy,
    evaluation,
    fewshot,
    held_out_exam,
    leaderboard,
    mode_policy,
    record_replies,
    traced,
    tuning,
)
from strop.store import Store, open_store
from strop_flows.outcomes import flow
from strop_flows.shards import map_shards

Changes = dict[str, Any] | None
SHARD = 16


@flow(name="tune")
def tune_flow(goal: str | None = None, changes: Changes = None) -> tuple[tuning.Tuned, Attempt | None]:
    """Learn a policy and gate it. `changes` are settings for this run alone."""
    with open_store(load_settings(goal).changed(**changes or {})) as store:
        with tracking.run(store, "tune") as run_id, traced(store, "tune"):
            models = Models.of(store)
            sampling = Policy(samples=store.settings.sharpen.most_samples)
            _generate_on_cluster(store, held_out_exam(store, models, "validation"), sampling)
            tuned = task(tuning.learn_policy)(store, models)
            leaderboard.publish(store, "leaderboard", tuned.standings)
            create_markdown_artifact(leaderboard.markdown(tuned.standings), key="leaderboard")
            attempt = task(tuning.gate_policy)(store, models, tuned.policy, run_id)
        decisions.reconcile(store)
        return tuned, attempt


@flow(name="tune-prompt")
def prompt_flow(goal: str | None = None, changes: Changes = None) -> Attempt | None:
    """Choose examples for a system prompt, and gate it."""
    with open_store(load_settings(goal).changed(**changes or {})) as store:
        with tracking.run(store, "tune prompt") as run_id, traced(store, "tune prompt"):
            attempt = fewshot.tune_prompt(store, Models.of(store), run_id)
        decisions.reconcile(store)
        return attempt


@flow(name="sharpening-evaluation")
def evaluation_flow(goal: str | None = None, changes: Changes = None) -> list[Standing]:
    """Compare one answer, best-of-N at equal tokens, the five-template sweep and the policy, live."""
    with open_store(load_settings(goal).changed(**changes or {})) as store:
        exam = held_out_exam(store, Models.of(store), "test")
        policy = mode_policy(store.settings.sharpen, champion_policy(store))
        with tracking.run(store, "sharpening evaluation"), traced(store, "sharpening evaluation"):
            _generate_on_cluster(store, exam, policy, evaluation.sweep_policy(store))
            standings = task(evaluation.compare_strategies)(store, exam, policy)
            leaderboard.publish(store, "evaluation", standings)
        create_markdown_artifact(leaderboard.markdown(standings), key="sharpening-evaluation")
        return standings


@flow(name="weekly-sharpening")
def weekly_flow() -> None:
    """Evaluate every goal that has prompts to test on and a way to grade them."""
    with open_store(load_settings()) as store:
        goals = store.goals()
    if not store.settings.chat.configured:
        return get_run_logger().info("No LLM is configured, so there is nothing to evaluate.")
    failures = []
    for goal in goals:
        try:
            evaluation_flow(goal)
        except InputError as error:
            get_run_logger().info("%s is skipped: %s", goal, error)
        except StropError as error:
            failures.append(f"{goal}: {error}")
    if failures:
        raise ServiceError(" ".join(failures))


def _generate_on_cluster(store: Store, exam: Exam, *policies: Policy) -> None:
    """With a Dask cluster, its workers make the calls, and the steps that follow replay them."""
    if store.settings.stack.dask and store.settings.sharpen.replay:
        shards = [exam.tasks[start : start + SHARD] for start in range(0, len(exam.tasks), SHARD)]
        for policy in policies:
            map_shards(store, partial(record_replies, policy), shards, description="Generating")
