"""The whole stack of one home, started and stopped together."""

from strop.settings import Settings
from strop.store import embedded
from strop_flows.stack import processes

# In the order in which they stop: the keeper would restart the others, and the worker needs Prefect.
NAMES = ("keeper", "worker", "endpoint", "mlflow", "prefect")


def stop(settings: Settings) -> list[str]:
    """Stop everything that strop started for this home, and name what was running."""
    stopped = [name for name in NAMES if processes.stop(settings, name)]
    return [*stopped, "postgres"] if embedded.stop(settings) else stopped
