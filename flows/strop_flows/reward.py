"""From stored labels to a verdict on a new reward model: one flow for each stage, and one for the whole."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prefect import task
from prefect.artifacts import create_markdown_artifact

from strop.errors import InputError, ServiceError
from strop.labels import Snapshot, Validation, extract, stored_snapshot, take_snapshot, validate
from strop.release import REWARD, Attempt, Version, assets, decisions, history, outcomes, tracking
from strop.reward import stages
from strop.settings import load_settings
from strop.sharpen import reward_check
from strop.store import Store, open_store
from strop_flows.outcomes import flow
from strop_flows.shards import map_shards


@dataclass(frozen=True)
class RewardRun:
    attempt: Attempt | None
    """None when a scheduled run had nothing to do."""
    note: str
    labels: dict[str, Any] = field(default_factory=dict)
    ladder: list[str] = field(default_factory=list)
    """Which sources the preset `auto` chose, and why."""


def _service_failed(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServiceError)


# Only for steps that are safe to repeat, and only when a server was at fault.
retrying = task(retries=2, retry_delay_seconds=[1, 3], retry_condition_fn=_service_failed)


def learn(store: Store, scheduled: bool = False, margin: float = 0.0, shuffled: bool = False) -> RewardRun:
    """Every stage in order, inside whichever flow calls it. `shuffled` trains a control on random labels."""
    # A second run waits here, and then finds that its model has been made.
    with store.exclusive(f"reward model of {store.goal_id}"):
        checked = checked_labels(store)
        if scheduled and (reason := _reason_to_wait(store, checked)):
            outcomes.note(outcomes.Outcome("Skipped", f"Goal {store.settings.goal}. {reason}"))
            return RewardRun(None, reason, checked.summary())
        snapshot = None if checked.problem else take_snapshot(store, checked.labels)
        version = snapshot and history.made_by(store, REWARD.name, stages.recipe(store, snapshot, shuffled))
        if snapshot and version:
            attempt = judge(store, version, snapshot, margin)
        else:
            with tracking.run(store, "shuffled labels" if shuffled else "reward") as run_id:
                snapshot, plan = prepare(store, checked)
                version = train(store, snapshot, run_id, shuffled, plan)
                attempt = judge(store, version, snapshot, margin)
    decisions.reconcile(store)
    advice = version.details["advice"] if attempt.proposal else attempt.verdict.advice
    return RewardRun(attempt, advice, checked.summary(), version.details.get("ladder", []))


def _reason_to_wait(store: Store, checked: Validation) -> str | None:
    """Bad labels are no reason: they go on to fail the run, with their report."""
    if checked.problem:
        return checked.problem if checked.too_few else None
    return stages.nothing_new(store, take_snapshot(store, checked.labels))


def checked_labels(store: Store) -> Validation:
    labels: Any = retrying(extract)(store)
    return task(validate)(
        labels, store.settings.validation, inherited=store.settings.train.start_from is not None
    )


def prepare(store: Store, checked: Validation) -> tuple[Snapshot, dict[str, Any]]:
    """Cache the features of valid labels, publish the validation report, and stop if the set is bad."""
    import mlflow

    plan: Any = {}
    if not checked.problem:
        plan = retrying(stages.plan_for)(store, checked.labels)
        shards, read = stages.feature_shards(store, checked.labels), partial(stages.cache_features, plan=plan)
        failed = retrying(map_shards)(store, read, shards, description="Reading texts")
        checked = checked.without({output for shard in failed for output in shard})
    mlflow.log_text(checked.markdown(), "validation.md")
    create_markdown_artifact(checked.markdown(), key="validation")
    if checked.problem:
        raise InputError(checked.problem)
    return take_snapshot(store, checked.labels), plan


train = task(name="train")(stages.train_version)


@task(name="gate")
def judge(store: Store, version: Version, snapshot: Snapshot, margin: float = 0.0) -> Attempt:
    return stages.gate_version(store, version, snapshot, margin, reward_check)


@flow(name="reward")
def reward_flow(
    goal: str | None = None, scheduled: bool = False, changes: dict[str, Any] | None = None
) -> RewardRun:
    """Extract, validate, train, evaluate and gate. `changes` are settings for this run alone."""
    with open_store(load_settings(goal).changed(**changes or {})) as store:
        return learn(store, scheduled)


@flow(name="reward-control")
def control_flow(goal: str | None = None) -> RewardRun:
    """The same on shuffled training labels. A gate that works refuses it."""
    with open_store(load_settings(goal)) as store:
        return learn(store, shuffled=True)


@flow(name="prepare")
def prepare_flow(goal: str | None = None) -> str:
    """Extract, validate and cache features. Returns the snapshot's hash."""
    with open_store(load_settings(goal)) as store, tracking.run(store, "prepare"):
        return prepare(store, checked_labels(store))[0].hash


@flow(name="train")
def train_flow(snapshot: str, goal: str | None = None) -> int:
    """Train on a snapshot. Returns the new version."""
    with open_store(load_settings(goal)) as store, tracking.run(store, "reward") as run_id:
        return train(store, stored_snapshot(store, snapshot), run_id).number


@flow(name="gate")
def gate_flow(version: int, goal: str | None = None) -> Attempt:
    """Compare a version with the champion, on the labels of its snapshot."""
    with open_store(load_settings(goal)) as store:
        found = assets.version(store, REWARD.name, version)
        attempt = judge(store, found, stored_snapshot(store, found.details["snapshot"]))
        decisions.reconcile(store)
        return attempt
