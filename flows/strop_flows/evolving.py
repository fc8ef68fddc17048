"""The weekly evolution of the served system prompt, and of the file that fails most."""

from prefect import task

from strop.errors import InputError
from strop.evolve import evolve, failing_texts, served_prompt_is_due
from strop.mining import causes, complaints
from strop.release import Attempt, decisions, outcomes
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.outcomes import flow


@flow(name="evolution")
def evolution_flow(goal: str | None = None) -> int | None:
    """A proposal's id, if a text has new complaints or failures and could be made better."""
    with open_store(load_settings(goal)) as store:
        attempts = [task(from_complaints)(store)]
        # A text that nothing improves would otherwise take every week's turn. Trying it again is mostly replay.
        for path in task(failing_texts)(store):
            if attempt := task(evolve)(store, path).attempt:
                attempts.append(attempt)
                break
        decisions.reconcile(store)
    return next((each.proposal for each in attempts if each and each.proposal), None)


def from_complaints(store: Store) -> Attempt | None:
    # These two are for the user's files.
    store = store.changed(evolve={"test_command": None, "agent": False})
    try:
        found = complaints.find(store)
        causes.by_cause(store, found)
        return evolve(store, None).attempt if served_prompt_is_due(store, found) else None
    except InputError as error:
        outcomes.note(outcomes.Outcome("Warning", f"The served prompt was not evolved. {error}"))
        return None
