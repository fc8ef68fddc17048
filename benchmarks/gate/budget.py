"""Error rates of the gate and the monitor on scores of known quality, each beside a plain repeated test."""

from typing import Any

import numpy as np

from benchmarks.gate import promotions, rollbacks
from benchmarks.gate.figures import rate, shown
from strop.store import Store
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


def measure(store: Store, trials: int = 2000) -> dict[str, Any]:
    promoted = {s.name: measure_promotions(store, s, trials) for s in PROMOTIONS}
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
    return {"promotions": promoted, "rollbacks": rolled_back}
