"""A start with no labels: label logged requests with a scorer or a judge, and train."""

from dataclasses import dataclass
from typing import Any

from prefect import task

from strop.conversations import count_conversations
from strop.errors import ServiceError, StropError
from strop.release import outcomes
from strop.settings import load_settings
from strop.sharpen import label_logs
from strop.store import open_store
from strop_flows.outcomes import flow
from strop_flows.reward import RewardRun, learn


@dataclass(frozen=True)
class Learned:
    requests: dict[str, int]
    """How many logged requests were asked again, and what became of them."""
    run: RewardRun


@flow(name="learn")
def learn_flow(goal: str | None = None, changes: dict[str, Any] | None = None) -> Learned:
    """Training waits, as a scheduled run does, until the labels are enough for an attempt."""
    with open_store(load_settings(goal).changed(**changes or {})) as store:
        with store.exclusive(f"labelling of {store.goal_id}"):
            requests = task(label_logs)(store)
        return Learned(requests, learn(store, scheduled=True))


@flow(name="labelling")
def labelling_flow() -> None:
    """The same for every goal, once the user has named a scorer or a judge."""
    with open_store(settings := load_settings()) as store:
        if not (settings.chat.configured and (settings.scorer.by or settings.chat.judge_model)):
            why = "Set chat.url, and scorer.by or chat.judge_model, to have logs labelled."
            return outcomes.note(outcomes.Outcome("Skipped", why))
        goals = [goal for goal in store.goals() if count_conversations(store.changed(goal=goal))]
    failures = []
    for goal in goals:
        try:
            learn_flow(goal)
        except StropError as error:
            failures.append(f"Labelling the logs of {goal} failed. {error}")
    if failures:
        raise ServiceError(" ".join(failures))
