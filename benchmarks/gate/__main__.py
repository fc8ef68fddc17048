"""`make bench-gate`: how often the gate errs, and how soon it tells."""

import argparse
import importlib
import shutil
import tempfile
from pathlib import Path

from benchmarks.gate.figures import KEPT
from benchmarks.workspace import write_results
from strop.settings import Settings
from strop.store import embedded, open_store

PARTS = ("budget", "quarters", "first_verdict", "taste", "forecasts", "main_job")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--trials", type=int, help="in place of each part's own number")
    parser.add_argument("--resume", action="store_true", help="keep the trials of the last run")
    given = parser.parse_args()
    if not given.resume:
        shutil.rmtree(KEPT, ignore_errors=True)
    with tempfile.TemporaryDirectory() as home:
        store = open_store(Settings(home=Path(home), database_url=None))
        try:
            for name in given.only:
                part = importlib.import_module(f"benchmarks.gate.{name}")
                write_results(f"gate-{name}", part.measure(store, *filter(None, [given.trials])))
        finally:
            store.close()
            embedded.stop(store.settings)


main()
