"""The weekly evolution of the text that fails most."""

from prefect import flow, task

from strop import decisions
from strop.evolve.evolution import evolve
from strop.evolve.weekly import most_failing
from strop.settings import load_settings
from strop.store import open_store


@flow(name="evolution")
def evolution_flow(goal: str | None = None) -> int | None:
    """The proposal's id, if one of `evolve.texts` has new failures and could be made better."""
    with open_store(load_settings(goal)) as store:
        path = task(most_failing)(store)
        attempt = task(evolve)(store, path).attempt if path else None
        decisions.reconcile(store)
    return attempt.proposal if attempt else None
