"""`make bench-stack`: the memory and CPU of the idle stack, and the time of `strop up` and `strop status`."""

import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import psutil
import requests

from benchmarks.workspace import cached_store, write_results
from strop.release import assets
from strop.settings import Settings
from strop_flows.cli.terminal import print_table
from strop_flows.stack import processes, services
from tests.reward.toy import toy_example, train_champion

STARTS, STATUSES, IDLE_SECONDS = 3, 7, 15


def timed(settings: Settings, command: str) -> tuple[float, Any]:
    started = time.monotonic()
    printed = subprocess.check_output(
        [sys.executable, "-m", "strop_flows.cli", command, "--json"],
        env=os.environ | {"STROP_HOME": str(settings.home)},
    )
    return time.monotonic() - started, json.loads(printed)


def parts(settings: Settings) -> dict[str, list[psutil.Process]]:
    server = psutil.Process(int((settings.home / "postgres/data/postmaster.pid").read_text().split()[0]))
    return {name: processes.find(settings, name) for name in services.NAMES} | {
        "postgres": [server, *server.children()]
    }


def megabytes(settings: Settings) -> dict[str, float]:
    """Resident memory. Postgres's processes share their buffers, which count once."""
    found = {
        name: sum(p.memory_full_info().pss if name == "postgres" else p.memory_info().rss for p in own) / 1e6
        for name, own in parts(settings).items()
    }
    return found | {"total": sum(found.values())}


def cpu_seconds(settings: Settings) -> float:
    return sum(sum(process.cpu_times()[:4]) for own in parts(settings).values() for process in own)


def measure(settings: Settings) -> dict[str, Any]:
    timed(settings, "up")
    seconds: dict[str, list[float]] = {"down": [], "up": [], "up, CPU of the services": []}
    for _ in range(STARTS):
        seconds["down"].append(timed(settings, "down")[0])
        took, stack = timed(settings, "up")
        seconds["up"].append(took)
        seconds["up, CPU of the services"].append(cpu_seconds(settings))
    time.sleep(5)
    before = cpu_seconds(settings)
    time.sleep(IDLE_SECONDS)
    idle_cores, idle = (cpu_seconds(settings) - before) / IDLE_SECONDS, megabytes(settings)
    seconds["status"] = [timed(settings, "status")[0] for _ in range(STATUSES)]
    prompt, output, _ = toy_example(0)
    requests.post(
        f"{stack['strop_url']}/v1/score",
        json={"prompt": prompt, "output": output},
        headers={"Authorization": f"Bearer {stack['token']}"},
        timeout=300,
    ).raise_for_status()
    return {
        "seconds": seconds,
        "idle_cores": idle_cores,
        "idle_mb": idle,
        "after_scoring_mb": megabytes(settings),
    }


def main() -> None:
    with cached_store("stack") as store:
        if not assets.champions(store):
            train_champion(store, features={"preset": "accurate"})
    try:
        results = measure(store.settings)
    finally:
        services.stop(store.settings)
    print_table(
        ["seconds", "median", "least", "most", "n"],
        [
            (name, *(f"{figure(times):.2f}" for figure in (statistics.median, min, max)), len(times))
            for name, times in results["seconds"].items()
        ],
    )
    print_table(
        ["MB", "idle", "after scoring"],
        [
            (name, round(mb), round(results["after_scoring_mb"][name]))
            for name, mb in results["idle_mb"].items()
        ],
    )
    print(f"Idle CPU: {results['idle_cores']:.1%} of one core.")
    write_results("stack", results)


if __name__ == "__main__":
    main()
