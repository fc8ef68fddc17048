"""What the endpoint costs beside going without it. The two sides take turns, so they share the machine's moods."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Iterator

import numpy as np
from scipy.stats import binom

from benchmarks.serve.rig import CLIENTS, Rig
from benchmarks.workspace import data
from strop.release.statistics import Estimate, estimate
from strop.reward.loading import required_model


async def added_milliseconds(rig: Rig, stream: bool, count: int) -> dict[str, Estimate | float]:
    """Through strop, less straight to the LLM, for one request at a time."""
    direct, through, cpu_before = [], [], sum(rig.server.cpu_times()[:2])
    for i in range(count):
        direct.append(await _seconds(rig.chat(f"Timed question {stream} {i}", stream, rig.llm_url)))
        through.append(await _seconds(rig.chat(f"Timed question {stream} {i}", stream)))
    added = np.sort(np.subtract(through, direct)) * 1000
    low, high = added[np.array(binom.interval(0.95, count, 0.5), dtype=int)]
    median = Estimate(float(np.median(added)), low, high, count, count)
    return {
        "median": median,
        "p99": np.percentile(added, 99),
        "direct_median": 1000 * np.median(direct),
        "server_cpu": 1000 * (sum(rig.server.cpu_times()[:2]) - cpu_before) / count,
    }


async def scoring_throughput(rig: Rig, rounds: int, size: int) -> dict[str, Estimate | float]:
    """Real texts, one a request, against the library given each round's texts in one call. Nothing is cached."""
    rows = map(json.loads, data("preferences/oasst.jsonl").read_text(encoding="utf-8").splitlines())
    examples = list({row["prompt"]: row["output_a"] for row in rows}.items())
    random.Random(0).shuffle(examples)
    model = required_model(rig.store)

    async def client(waiting: Iterator[tuple[str, str]]) -> None:
        for prompt, output in waiting:
            await rig.post("/v1/score", {"prompt": prompt, "output": output})

    model.score(examples[-4:])
    await client(iter(examples[-4:]))
    library, served = [], []
    for start in range(0, rounds * size, size):
        batch = examples[start : start + size]
        library.append(await _seconds(asyncio.to_thread(model.score, batch)))
        waiting = iter(batch)
        served.append(await _seconds(asyncio.gather(*(client(waiting) for _ in range(CLIENTS)))))
    return {
        "share": estimate(np.divide(library, served), bounds=None),
        "library_per_second": rounds * size / sum(library),
        "served_per_second": rounds * size / sum(served),
    }


async def _seconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started
