"""The daily mining of complaints and transcripts."""

from prefect import task

from strop.conversations import count_conversations
from strop.evolve import current_agent
from strop.mining import mine
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="mining")
def mining_flow(goal: str | None = None) -> int | None:
    """How many complaints and failures there are. No file is read unless `mining.paths` names it."""
    with open_store(load_settings(goal)) as store:
        if not (store.settings.mining.paths or count_conversations(store)):
            return None
        return len(task(mine)(store, usual=False, agent=current_agent).failures)
