"""`make bench-nightly`: training on two weeks of traffic from cold, and again after one more day."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

from benchmarks import traffic
from benchmarks.workspace import CACHE, cached_store, write_results
from strop.conversations import Conversation, Feedback, Response, record_feedback, save_conversations
from strop.store import Store
from strop_flows import orchestration
from strop_flows.cli.terminal import print_table

A_DAY = 300
STROP = ["-m", "strop_flows.cli"]
NIGHTLY = """
from strop.settings import load_settings
from strop_flows.nightly import nightly_flow
from strop_flows.orchestration import orchestrated

with orchestrated(load_settings()):
    nightly_flow()
"""


def log(store: Store, callers: Iterable[traffic.Conversation]) -> None:
    stored, votes = [], []
    for caller in callers:
        for turn, exchange in enumerate(traffic.play(caller, traffic.assistant)):
            messages: list[Any] = [*exchange.request["messages"], exchange.message]
            name = f"{caller.id}-{turn}"
            response = Response(len(messages) - 1, name, model="scripted", options=caller.options)
            stored.append(Conversation(tuple(messages), (response,), name=caller.id))
            votes += [Feedback(response_id=name, **exchange.feedback)] if exchange.feedback else []
    save_conversations(store, stored, source="served")
    for vote in votes:
        record_feedback(store, vote)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=14)
    days = parser.parse_args().days
    callers, rows = list(traffic.conversations(days + 1, A_DAY)), []
    shutil.rmtree(CACHE / "nightly", ignore_errors=True)

    def timed(name: str, *arguments: str) -> bytes:
        started, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        printed = subprocess.check_output(
            [sys.executable, *arguments], env=os.environ | {"STROP_HOME": str(CACHE / "nightly")}
        )
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        rows.append((name, round(time.monotonic() - started, 1), round(used, 1)))
        print(*rows[-1], flush=True)
        return printed

    with cached_store("nightly") as store:
        orchestration.check(store.settings)
        log(store, callers[:-A_DAY])
        cold = json.loads(timed("cold", *STROP, "run", "--json"))
        if cold["proposal"]:
            timed("approve", *STROP, "approve", str(cold["proposal"]))
        log(store, callers[-A_DAY:])
        timed("the hourly look", *STROP, "run", "--online")
        timed("the nightly run", "-c", NIGHTLY)
        timed("training afresh", *STROP, "run")
    print_table(["run", "seconds", "CPU seconds"], rows)
    write_results("nightly", {"days": days, "cold": cold, "runs": rows})


if __name__ == "__main__":
    main()
