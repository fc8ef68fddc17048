"""Where benchmarks find public data, keep what is slow to make, and write their results."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from strop.settings import Settings
from strop.store import Store, open_store
from strop_flows.stack import services

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".cache" / "benchmarks"


def data(name: str) -> Path:
    """A public data file, from the folder named by BENCH_DATA."""
    path = Path(os.environ.get("BENCH_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        raise SystemExit(
            f"{path} is missing. Set BENCH_DATA to the folder that docs/benchmarks.md describes."
        )
    return path


@contextmanager
def cached_store(name: str) -> Iterator[Store]:
    """A home that lasts between runs, so that features and replies are made once."""
    settings = Settings(home=CACHE / name)
    store = open_store(settings)
    try:
        yield store
    finally:
        store.close()
        services.stop(settings)


def write_results(name: str, results: dict[str, Any]) -> None:
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "load": os.getloadavg()[0]}
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / f"{name}.json"
    path.write_bytes(to_json({"machine": machine} | results, indent=2, inf_nan_mode="null"))
    print(f"JSON: {path.relative_to(ROOT)}")
