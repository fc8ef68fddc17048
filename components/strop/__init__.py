"""Make a local LLM application better from its own logs."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strop.champion import Champion

# Libraries read these when first imported, so they are set before anything else loads.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # Threads that spin while they wait make torch several times slower beside an LLM on the same cores.
    "OMP_WAIT_POLICY": "PASSIVE",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)


def load(goal: str | None = None) -> "Champion":
    """The goal's champions, with `score`, `rank` and `sharpen`. It follows promotions and rollbacks."""
    from strop.champion import Champion
    from strop.settings import load_settings
    from strop.store import open_store

    return Champion(open_store(load_settings(goal)))
