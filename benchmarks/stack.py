"""`make bench-stack`: the memory and CPU of the idle stack, and the time of `strop up` and of short commands."""

import json
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from typing import Any

import psutil
import requests

from benchmarks.timing.commands import stand_in
from benchmarks.workspace import cached_store, write_results
from strop.release import assets
from strop.settings import Settings
from strop.store import open_store
from strop_flows.cli.terminal import print_table
from strop_flows.stack import processes, services
from tests.release.versions import propose
from tests.reward.toy import toy_example, train_champion
from tests.scripted_llm import ScriptedLLM

STARTS, ROUNDS, IDLE_SECONDS = 1, 5, 10


def timed(settings: Settings, *command: str) -> tuple[float, Any]:
    started = time.monotonic()
    printed = subprocess.check_output(
        [sys.executable, "-m", "strop_flows.cli", *command, "--json"],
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
    prompt, output, _ = toy_example(0)
    requests.post(
        f"{stack['strop_url']}/v1/score",
        json={"prompt": prompt, "output": output},
        headers={"Authorization": f"Bearer {stack['token']}"},
        timeout=300,
    ).raise_for_status()
    after = megabytes(settings)
    return {
        "seconds": seconds | short_commands(settings),
        "idle_cores": idle_cores,
        "idle_mb": idle,
        "after_scoring_mb": after,
        "after_commands_mb": megabytes(settings),
    }


def short_commands(settings: Settings) -> dict[str, list[float]]:
    """Each in turn, so that they meet the same load. Every text and every proposal is new."""
    seconds, rows = defaultdict(list), settings.home / "rows.jsonl"
    for _ in range(ROUNDS):
        prompt, output, _ = toy_example(number := secrets.randbelow(10**9))
        rows.write_text(json.dumps({"prompt": f"{prompt} ({number})", "output": output}))
        with open_store(settings) as store:
            proposal = propose(store, assets.Asset("note", "text"), {"text": b"%d" % number}).proposal
        for command in (
            ["status"],
            ["score", str(rows)],
            ["sharpen", f"{prompt} ({number})"],
            ["approve", str(proposal)],
        ):
            seconds[command[0]].append(timed(settings, *command)[0])
    return seconds


def main() -> None:
    with cached_store("stack") as store:
        if not assets.champions(store):
            train_champion(store, features={"preset": "accurate"})
    llm = ScriptedLLM(stand_in)
    os.environ.update(STROP_CHAT__URL=llm.url, STROP_CHAT__MODEL=llm.model)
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
        ["MB", "idle", "after scoring", "after the commands"],
        [
            (name, round(mb), *(round(results[f"after_{step}_mb"][name]) for step in ("scoring", "commands")))
            for name, mb in results["idle_mb"].items()
        ],
    )
    print(f"Idle CPU: {results['idle_cores']:.1%} of one core.")
    write_results("stack", results)


if __name__ == "__main__":
    main()
