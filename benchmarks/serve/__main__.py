"""The endpoint on loopback: the latency it adds, its scoring throughput, and what it loses under load."""

import argparse
import asyncio
import shutil
from typing import Any

from benchmarks.serve.rig import rigged
from benchmarks.serve.soak import soak
from benchmarks.serve.speed import added_milliseconds, scoring_throughput
from benchmarks.workspace import CACHE, cached_store, write_results
from strop.release.assets import REWARD
from strop.release.statistics import Estimate
from strop.reward.loading import required_model
from strop.store import Store
from strop_flows.cli.terminal import print_table
from tests.release.versions import propose
from tests.reward.toy import train_champion


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, default=10_000, help="chat requests in the run under load, or 0")
    parser.add_argument("--rounds", type=int, default=4, help="rounds of 96 texts to score, or 0")
    arguments = parser.parse_args()
    shutil.rmtree(CACHE / "serve", ignore_errors=True)
    with cached_store("serve") as store:
        train_champion(store, features={"preset": "fast"})
        proposal = propose(store, REWARD, required_model(store).files()).proposal
        results = asyncio.run(_measure(store, proposal, arguments.chats, arguments.rounds))
    rows = [
        (part, name.replace("_", " "), _cell(x))
        for part, found in results.items()
        for name, x in found.items()
    ]
    print_table(["", "figure", "value"], rows)
    write_results("serve", results)


async def _measure(store: Store, proposal: int, chats: int, rounds: int) -> dict[str, dict[str, Any]]:
    async with rigged(store) as rig:
        found: dict[str, dict[str, Any]] = {
            "ms added, whole": await added_milliseconds(rig, stream=False, count=1000),
            "ms added, streamed": await added_milliseconds(rig, stream=True, count=1000),
        }
        if rounds:
            found["scoring"] = await scoring_throughput(rig, rounds, size=96)
        return found | ({"under load": await soak(rig, proposal, chats)} if chats else {})


def _cell(value: object) -> str:
    if isinstance(value, Estimate):
        return f"{value.mean:.2f} [{value.low:.2f}, {value.high:.2f}], n={value.n}"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


if __name__ == "__main__":
    main()
