"""Time a command or a call, and make up its input."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from tests.reward.toy import toy_example

STROP = [sys.executable, "-m", "strop_flows.cli"]
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURED = "import os, sys; _, code, used = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0); print(code, used[2])"
Row = tuple[str, str, float, int | None]
"""What was timed, on what input, its seconds, and its peak megabytes."""


def command(size: str, *arguments: object, **variables: str) -> Row:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *STROP, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | variables,
    )
    seconds = time.perf_counter() - started
    code, kilobytes = map(int, done.stdout.split()[-2:])
    if code:
        raise SystemExit(f"strop {arguments} failed: {done.stderr}")
    return f"strop {arguments[0]}", size, seconds, kilobytes // 1024


def call(name: str, size: str, work: Callable[[], Any], repeats: int = 5) -> Row:
    """The median, after one call to warm up."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return name, size, median(times[1:]), None


def written(name: str, rows: Iterator[dict[str, Any]]) -> str:
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def toys(start: int, count: int) -> Iterator[tuple[str, str, str]]:
    return map(toy_example, range(start, start + count))
