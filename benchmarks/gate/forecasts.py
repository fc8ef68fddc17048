"""Whether an inconclusive verdict's forecast proves about right."""

from typing import Any

from benchmarks.gate import homes, schedule, split_rule
from benchmarks.gate.figures import rate, repeated, shown
from benchmarks.gate.homes import Home, Random
from strop.store import Store
from strop_flows.cli.terminal import print_table

HORIZON = 5500
"""A year of labels."""
STRENGTHS = (0.5, 1.3)
"""A model that knew the truth would rank from 63% to 79% of thumbs right."""


def run(rng: Random) -> dict[str, Any]:
    """Every forecast on the way to a first proposal, and the labels that it took."""
    found = homes.features(rng, HORIZON)
    target = homes.thumbs(rng, homes.liking(found, strength=rng.uniform(*STRENGTHS)))
    *earlier, (size, last) = schedule.verdicts(Home(homes.table(rng, target), found))
    forecasts = [(had, verdict.more_needed, split_rule.forecast(verdict.lead)) for had, verdict in earlier]
    return {"took": size if last.outcome == "better" else None, "forecasts": forecasts}


def near(forecast: float, truth: float | None) -> bool:
    return truth is not None and truth / 2 <= forecast <= 2 * truth


def measure(_: Store, trials: int = 200) -> dict[str, Any]:
    runs = repeated("forecast", run, trials)
    firsts = [(each["took"], *given[0]) for each in runs if (given := [f for f in each["forecasts"] if f[1]])]
    results = {
        "labels in all": [
            rate([near(had + more[side], took) for took, had, *more in firsts]) for side in range(2)
        ],
        "labels still to collect": [
            rate([near(more[side], took and took - had) for took, had, *more in firsts]) for side in range(2)
        ],
    }
    print_table(
        [f"first forecast of {len(firsts)} runs", "within a factor of two", "by a plain power formula"],
        [(name, *map(shown, row)) for name, row in results.items()],
    )
    return results
