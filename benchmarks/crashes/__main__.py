"""`make bench-crashes`: kill the run, Postgres and the worker at each stage, and check what is left."""

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from prefect.client.orchestration import get_client

from benchmarks.crashes import victim
from benchmarks.crashes.trial import ENVIRONMENT, Trial, poor_champion
from benchmarks.workspace import write_results
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.cli.terminal import console, print_table
from strop_flows.orchestration import orchestrated
from strop_flows.stack import deployments, processes, services


def start_in_worker(trial: Trial, kill: victim.Kill) -> Callable[[], bool]:
    """Start a worker, as the keeper would, and give it a run that kills them both."""
    settings = trial.store.settings
    services.start_worker(settings)
    processes.wait_until(settings, "worker", processes.ready_path(settings, "worker").exists)
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(
            client.create_flow(victim.worker_flow),
            "killed",
            entrypoint=f"{victim.__name__}.worker_flow",
            work_pool_name=deployments.POOL,
            enforce_parameter_schema=False,
        )
        parameters = {"folder": str(trial.folder), "goal": trial.store.settings.goal, "kill": vars(kill)}
        client.create_flow_run_from_deployment(deployment, parameters=parameters)
    deadline = time.monotonic() + 600
    return lambda: processes.running(settings, "worker") and time.monotonic() < deadline


def kill_once(trial: Trial, kill: victim.Kill) -> dict[str, Any]:
    going = start_in_worker(trial, kill) if kill.target == "worker" else trial.start(kill).is_alive
    broken = trial.suffer(going) + trial.finish()
    console.print(f"{kill.target} in {kill.stage}: {'; '.join(broken) or 'held'}")
    return vars(kill) | {"broken": broken, "traceback": bool(trial.tracebacks())}


def measure(store: Store, targets: list[victim.Target], stages: list[str]) -> dict[str, Any]:
    champion, rng = poor_champion(store), random.Random(0)
    timed = Trial.prepare(store, "timed", champion)
    timed.start(timed=True).join()
    seconds = {stage: float((timed.folder / f"{stage}.seconds").read_text()) for stage in stages}
    kills = [
        victim.Kill(target, stage, rng.random() * seconds[stage]) for target in targets for stage in stages
    ]
    return {
        "kills": [
            kill_once(Trial.prepare(store, f"kill {n}", champion), kill) for n, kill in enumerate(kills)
        ],
        "at_once": [Trial.prepare(store, f"at once {n}", champion).finish(runs=2) for n in range(3)],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="*", default=["postgres", "worker", "run", "postgres", "run"])
    parser.add_argument("--stages", nargs="+", default=list(victim.STAGES), choices=victim.STAGES)
    arguments = parser.parse_args()
    for name in [n for n in os.environ if n.startswith(("STROP_", "PREFECT_API_", "MLFLOW_TRACKING_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        os.environ.update(ENVIRONMENT, STROP_HOME=home, PYTHONPATH=os.pathsep.join(sys.path))
        settings = load_settings()
        try:
            with open_store(settings) as store, orchestrated(settings):
                results = measure(store, arguments.targets, arguments.stages)
        finally:
            services.stop(settings)
    groups = {
        f"{target} killed": [kill["broken"] for kill in results["kills"] if kill["target"] == target]
        for target in dict.fromkeys(arguments.targets)
    } | {"two runs at once": results["at_once"]}
    print_table(
        ["", "trials", "broken"], [(name, len(of), sum(map(bool, of))) for name, of in groups.items()]
    )
    write_results("crashes", results)
    return any(broken for of in groups.values() for broken in of)


if __name__ == "__main__":
    sys.exit(main())
