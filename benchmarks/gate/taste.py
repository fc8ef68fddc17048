"""How soon a change in people's taste brings a proposal."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from benchmarks.gate import homes, schedule, split_rule
from benchmarks.gate.figures import repeated
from benchmarks.gate.homes import A_DAY, HISTORY, Home, Random
from strop.store import Store
from strop_flows.cli.terminal import print_table

QUIET_DAYS, DAYS_AFTER = 30, 365
CHANGE = HISTORY + QUIET_DAYS * A_DAY
TURNS = {"half of it changes": 60, "all of it changes": 90, "it is reversed": 180}
"""In degrees, between the old taste and the new."""
LEARNING_DAYS = [
    *range(0, QUIET_DAYS, 10),
    *range(QUIET_DAYS, 60, 2),
    *range(60, 120, 6),
    *range(120, 400, 60),
]
"""The real challenger is refitted every hour, which can only help it."""


def changed(rng: Random, degrees: float) -> Home:
    found, turn = homes.features(rng, CHANGE + DAYS_AFTER * A_DAY), math.radians(degrees)
    old = homes.liking(found)
    new = math.cos(turn) * old + math.sin(turn) * homes.liking(found, 1)
    labels = homes.table(rng, homes.thumbs(rng, np.where(np.arange(len(found)) < CHANGE, old, new)))
    # The champion has the old taste just right, so that nothing but the change can bring a proposal.
    return Home(labels, found, old, HISTORY)


def days(degrees: float, rng: Random) -> list[float]:
    home = changed(rng, degrees)
    sizes = schedule.online_proposal(home, LEARNING_DAYS), split_rule.nightly_proposal(home)
    return [(size - CHANGE) / A_DAY if size and size > CHANGE else DAYS_AFTER for size in sizes]


def measure(_: Store, trials: int = 60) -> dict[str, Any]:
    def sooner(online: np.ndarray, nightly: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.median(nightly, axis) / np.median(online, axis)

    results, rows = {}, []
    for name, degrees in TURNS.items():
        online, nightly = np.transpose(repeated(f"taste {degrees}", partial(days, degrees), trials))
        low, high = bootstrap(
            (online, nightly), sooner, paired=True, method="percentile", rng=0
        ).confidence_interval
        medians, ratio = np.median([online, nightly], axis=1).tolist(), float(sooner(online, nightly))
        results[name] = {"days": medians, "sooner": [ratio, low, high]}
        rows.append((name, *(f"{median:.0f}" for median in medians), f"{ratio:.1f} [{low:.1f}, {high:.1f}]"))
    print_table([f"taste, {trials} runs", "median days: online", "nightly, test split", "times sooner"], rows)
    return results
