"""The daily mining of transcripts."""

from prefect import task

from strop.mining import mine
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="mining")
def mining_flow(goal: str | None = None) -> int | None:
    """How many failures there are. Nothing is read unless `mining.paths` names it."""
    settings = load_settings(goal)
    if not settings.mining.paths:
        return None
    with open_store(settings) as store:
        return len(task(mine)(store).failures)
