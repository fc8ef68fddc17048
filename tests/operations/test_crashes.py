"""The short version of `make bench-crashes`. tests/operations/test_stack.py kills the worker."""

from benchmarks.crashes.trial import ENVIRONMENT, Trial, poor_champion
from benchmarks.crashes.victim import Kill
from strop.settings import load_settings
from strop.store import embedded, open_store


def test_killing_postgres_then_the_run_loses_nothing_and_two_runs_at_once_finish(
    prefect_server, tmp_path, monkeypatch
):
    for name, value in (ENVIRONMENT | {"STROP_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    try:
        with open_store(load_settings()) as store:
            trial = Trial.prepare(store, "killed", poor_champion(store))
            for kill in (Kill("postgres", "gate", 0), Kill("run", "alias", 0)):
                (trial.folder / "killed").unlink(missing_ok=True)
                assert trial.suffer(trial.start(kill).is_alive) == []
            assert trial.finish(runs=2) == []
    finally:
        embedded.stop(load_settings())
