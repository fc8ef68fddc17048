"""The weekly evolution of the text that fails most."""

from prefect import task

from strop.evolve import evolve, failing_texts
from strop.release import decisions
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="evolution")
def evolution_flow(goal: str | None = None) -> int | None:
    """The proposal's id, if one of `evolve.texts` has new failures and could be made better."""
    with open_store(load_settings(goal)) as store:
        # A text that nothing improves would otherwise take every week's turn. Trying it again is mostly replay.
        for path in task(failing_texts)(store):
            if attempt := task(evolve)(store, path).attempt:
                decisions.reconcile(store)
                return attempt.proposal
    return None
