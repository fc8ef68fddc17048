"""`make bench-gate`: error rates of the gate and the monitor, each beside a plain repeated test."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from benchmarks.gate import promotions, rollbacks
from benchmarks.workspace import write_results
from strop.settings import Settings
from strop.store import Store, embedded, open_store
from strop_flows.cli.terminal import console, print_table

MONTH: dict[str, Any] = {"nights": 30, "first_size": 300}
PROMOTIONS = [
    promotions.Scenario("equal, one attempt", screened=False),
    promotions.Scenario("equal, one attempt, clustered", screened=False, clustered=True),
    promotions.Scenario("equal, 30 nights", **MONTH),
    promotions.Scenario("equal, 30 nights, clustered", clustered=True, **MONTH),
    promotions.Scenario("equal, 30 forced attempts", scheduled=False, screened=False, **MONTH),
    promotions.Scenario(
        "equal, 30 forced attempts, clustered", scheduled=False, screened=False, clustered=True, **MONTH
    ),
    promotions.Scenario("+5 points, first attempt", gain=0.05),
    promotions.Scenario("+5 points, 30 nights", gain=0.05, **MONTH),
]
ROLLBACKS = [
    rollbacks.Scenario("equal, pairs"),
    rollbacks.Scenario("equal, clustered pairs", clustered=True),
    rollbacks.Scenario("-10 points, pairs", drop=0.1),
    rollbacks.Scenario("-10 points, clustered pairs", drop=0.1, clustered=True),
]


def rate(happened: Sequence[bool]) -> dict[str, float]:
    low, high = binomtest(sum(happened), len(happened)).proportion_ci(method="wilson")
    return {"rate": float(np.mean(happened)), "low": low, "high": high, "n": len(happened)}


def measure_promotions(store: Store, scenario: promotions.Scenario, trials: int) -> dict[str, Any]:
    nights = [promotions.passing_night(scenario, seed) for seed in range(trials)]
    # Trials that passed are rare and the most telling, so some of each kind are replayed.
    passed = [seed for seed in range(trials) if nights[seed] is not None]
    replayed = {*passed[:8], *range(min(8, trials))}
    for seed in replayed:
        if promotions.passing_night_in_store(store, scenario, seed) != nights[seed]:
            raise SystemExit(f"The simulation and the stored gate disagree: {scenario.name}, seed {seed}.")
    return {
        "strop": rate([night is not None for night in nights]),
        "baseline": rate([promotions.passes_plain_test(scenario, seed) for seed in range(trials)]),
        "replayed_in_postgres": len(replayed),
    }


def measure_rollbacks(scenario: rollbacks.Scenario, trials: int) -> dict[str, Any]:
    ours, plain = zip(
        *(rollbacks.labels_until_rollback(scenario, seed) for seed in range(trials)), strict=True
    )
    needed = np.quantile([count or np.inf for count in ours], [0.5, 0.9], method="higher")
    return {
        "strop": rate([count is not None for count in ours]),
        "baseline": rate([count is not None for count in plain]),
        "labels": needed.tolist() if scenario.drop else [],
    }


def shown(found: dict[str, float]) -> str:
    return "{rate:.1%} [{low:.1%}, {high:.1%}]".format(**found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as home:
        store = open_store(Settings(home=Path(home), gate=promotions.RULES, database_url=None))
        try:
            promoted = {s.name: measure_promotions(store, s, trials) for s in PROMOTIONS}
        finally:
            store.close()
            embedded.stop(store.settings)
    rolled_back = {s.name: measure_rollbacks(s, trials) for s in ROLLBACKS}
    console.print(f"{trials:,} trials each, with 95% intervals.")
    print_table(
        ["candidate", "promoted", "by a z-test each time"],
        [(name, shown(row["strop"]), shown(row["baseline"])) for name, row in promoted.items()],
    )
    print_table(
        ["champion", "rolled back", "by a z-test each hour", "labels: median, 90%"],
        [
            (name, shown(row["strop"]), shown(row["baseline"]), ", ".join(f"{n:.0f}" for n in row["labels"]))
            for name, row in rolled_back.items()
        ],
    )
    write_results("gate", {"promotions": promoted, "rollbacks": rolled_back})


main()
