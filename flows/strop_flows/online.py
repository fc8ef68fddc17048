"""The hourly look of online learning, for every goal."""

from typing import Any

from prefect import get_run_logger, task

import strop.reward
from strop.errors import ServiceError, StropError
from strop.release import REWARD, champions, decisions, outcomes, schedules
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="online")
def online_flow(goal: str | None = None) -> dict[str, Any]:
    """Score new labels, train each goal's challenger on them, and propose one that is surely ahead."""
    looks, problems = {}, dict[str, list[str]]()
    with open_store(load_settings()) as store:
        for name in [goal] if goal else store.goals():
            problems[name] = []
            # Only a goal with a champion needs torch, so most hours of a new home never load it.
            if REWARD.name not in champions(own := store.changed(goal=name)):
                continue
            try:
                looks[name] = task(strop.reward.look)(own)
                get_run_logger().info("%s: %s", name, looks[name].note)
            except StropError as error:
                problems[name].append(f"Online learning failed for {name}. {error}")
        decisions.reconcile(store)
        if not goal:
            schedules.finished(store, "online learning")
        schedules.note(store, "online learning", problems)
    if failures := [problem for found in problems.values() for problem in found]:
        raise ServiceError(" ".join(failures))
    if not any(found.new_labels for found in looks.values()):
        outcomes.note(outcomes.Outcome("Skipped", "No new label can test a challenger."))
    return looks
