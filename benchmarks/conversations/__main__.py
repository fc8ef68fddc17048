"""The store of conversations: what a month of traffic loses, the room it takes, and its speed as it grows."""

import argparse
import asyncio
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.conversations.growth import growth
from benchmarks.conversations.month import latency, month, verdict
from benchmarks.conversations.room import room_for_turns
from benchmarks.workspace import CACHE, cached_store, data, write_results
from strop.release import Estimate
from strop.store import Store
from strop_flows.cli.terminal import print_table

PARTS = ("room", "growth", "latency", "month", "verdict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="verdict needs month's home")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument(
        "--steps", type=int, default=3, help="sizes of the store; the third is a million messages"
    )
    parser.add_argument(
        "--sources", default="surface", help="features for `strop run`, such as embedding,surface"
    )
    parser.add_argument("--resume", action="store_true", help="go on from a run that was stopped")
    arguments = parser.parse_args()
    results: dict[str, dict[str, Any]] = {}

    def report(part: str, found: dict[str, Any]) -> None:
        results[part] = found
        print_table([part, ""], [(name, _cell(value)) for name, value in found.items()])

    if "room" in arguments.only:
        with _home("room") as store:
            room = room_for_turns(store, turns=200, conversations=5, sentences=_real_sentences())
        report("bytes of 200 turns", {"text": room.text // 5, "stored": room.stored // 5})
    if "growth" in arguments.only:
        with _home("growth", arguments.resume) as store:
            for size, costs in growth(store, arguments.steps):
                report(f"CPU ms at {size:,} messages", costs)
    if "latency" in arguments.only:
        with _home("latency") as store:
            report("ms that strop adds", asyncio.run(latency(store)))
    if "month" in arguments.only:
        with _home("month", arguments.resume) as store:
            report(f"{arguments.days} days", asyncio.run(month(store, arguments.days)))
    if "verdict" in arguments.only:
        with cached_store("conversations-month") as store:
            report("strop run", verdict(store, arguments.sources))
    write_results("conversations", results)


@contextmanager
def _home(name: str, resume: bool = False) -> Iterator[Store]:
    if not resume:
        shutil.rmtree(CACHE / f"conversations-{name}", ignore_errors=True)
    with cached_store(f"conversations-{name}") as store:
        yield store


def _real_sentences() -> list[str]:
    """The shop has few words, which would flatter the index for search."""
    rows = map(json.loads, data("preferences/oasst.jsonl").read_text(encoding="utf-8").splitlines())
    return sorted({s for row in rows for s in re.split(r"(?<=[.!?])\s+", row["output_a"]) if len(s) < 200})


def _cell(value: object) -> str:
    if isinstance(value, Estimate):
        return f"{value.mean:.2f} [{value.low:.2f}, {value.high:.2f}], n={value.n}"
    return (
        f"{value:.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
    )


if __name__ == "__main__":
    main()
