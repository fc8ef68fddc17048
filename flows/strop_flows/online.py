"""The hourly look of online learning, for every goal."""

from prefect import get_run_logger, task

from strop.errors import ServiceError, StropError
from strop.release import decisions
from strop.reward import Look, look
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="online")
def online_flow(goal: str | None = None) -> dict[str, Look]:
    """Score new labels, train each goal's challenger on them, and propose one that is surely ahead."""
    looks, failures = {}, []
    with open_store(load_settings()) as store:
        for name in [goal] if goal else store.goals():
            try:
                looks[name] = task(look)(store.changed(goal=name))
                get_run_logger().info("%s: %s", name, looks[name].note)
            except StropError as error:
                failures.append(f"Online learning failed for {name}. {error}")
        decisions.reconcile(store)
    if failures:
        raise ServiceError(" ".join(failures))
    return looks
