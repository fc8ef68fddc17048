"""Rates with their intervals, and seeded trials that are kept, so that a long run can be taken up again."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from benchmarks.workspace import CACHE
from strop.store import key

KEPT = CACHE / "gate-trials"


def rate(happened: Sequence[bool]) -> dict[str, float]:
    low, high = binomtest(int(sum(happened)), len(happened)).proportion_ci(method="wilson")
    return {"rate": float(np.mean(happened)), "low": low, "high": high, "n": len(happened)}


def shown(found: dict[str, float]) -> str:
    return "{rate:.1%} [{low:.1%}, {high:.1%}]".format(**found)


def repeated(name: str, trial: Callable[[np.random.Generator], Any], count: int) -> list[Any]:
    """The results of trials 0 to `count`, each with a seed of its own."""
    KEPT.mkdir(parents=True, exist_ok=True)
    with (KEPT / f"{name}.jsonl").open("a+", buffering=1) as file:
        file.seek(0)
        results = [json.loads(line) for line in file]
        for number in range(len(results), count):
            line = json.dumps(trial(np.random.default_rng([abs(key(name)), number])))
            print(line, file=file)
            results.append(json.loads(line))
    return results[:count]
