"""The nightly retraining of every goal."""

from prefect import get_run_logger

from strop.errors import ServiceError, StropError
from strop.release import schedules
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow
from strop_flows.reward import reward_flow


@flow(name="retraining")
def nightly_flow() -> None:
    """Retrain each goal's reward model. One goal's failure stops no other."""
    with open_store(load_settings()) as store:
        problems: dict[str, list[str]] = {}
        for goal in store.goals():
            problems[goal] = []
            try:
                outcome = reward_flow(goal, scheduled=True)
            except StropError as error:
                problems[goal].append(f"The nightly retraining of {goal} failed. {error}")
            else:
                said = outcome.attempt.verdict.reason if outcome.attempt else outcome.note
                get_run_logger().info("%s: %s", goal, said)
        schedules.finished(store, "retraining")
        schedules.note(store, "retraining", problems)
    if failures := [problem for found in problems.values() for problem in found]:
        raise ServiceError(" ".join(failures))
