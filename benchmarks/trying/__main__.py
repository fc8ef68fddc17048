"""`make bench-trying`: `strop try` in simulation and with real models, and trials in simulation."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import cyclopts
import numpy as np
from scipy.stats import binomtest

from benchmarks.trying import idle, models, serving, stopping
from benchmarks.workspace import write_results
from strop.release import estimate
from strop_flows.cli.terminal import print_table

Part = Literal["stopping", "idle", "serving", "models"]
GAINS = (0.0, 0.1, 0.15, 0.2, 0.3, -0.15, -0.2, -0.3)
SCENARIOS = [
    serving.Scenario("equal"),
    serving.Scenario("equal; the scorer's mistakes all favour the predecessor", biased=True),
    serving.Scenario("equal; bad answers get thumbs three times as often", grumpy=True),
    serving.Scenario("15 points worse", -0.15),
    serving.Scenario("15 points worse; bad answers get thumbs three times as often", -0.15, grumpy=True),
    serving.Scenario("15 points worse; no scorer", -0.15, graded=False),
    serving.Scenario("15 points worse; no scorer, and a share of 10%", -0.15, graded=False, share=0.1),
    serving.Scenario("10 points worse", -0.1),
    serving.Scenario("30 points worse", -0.3),
]


def rate(happened: Sequence[bool]) -> str:
    low, high = binomtest(int(sum(happened)), len(happened)).proportion_ci(method="wilson")
    return f"{100 * np.mean(happened):.1f} [{100 * low:.1f}, {100 * high:.1f}]"


def _stopping(trials: int) -> list[dict[str, Any]]:
    rows = []
    for gain in GAINS:
        found = stopping.measure(gain, trials)
        rows.append(
            {"true gain": f"{100 * gain:+.0f}", "verdict": "worse" if gain < 0 else "better"}
            | {"by a try %": rate(found["try"]), "by all 400 %": rate(found["fixed"])}
            | {"calls %": estimate(found["calls"], bounds=None).percent()}
            | {"interval holds the truth %": rate(found["covered"])}
            | {"mean gain shown": f"{100 * np.mean(found['seen']):+.1f}"}
        )
    return rows


def _serving(trials: int) -> list[dict[str, Any]]:
    rows = []
    for scenario in SCENARIOS:
        # More looks can only add rollbacks, so only the false ones need a look in each of the shop's open hours.
        looks, count = (12 if scenario == SCENARIOS[0] else 1), trials
        days, figures = zip(*(serving.trial(scenario, seed, looks) for seed in range(count)), strict=True)
        median = np.median([day or np.inf for day in days])
        rows.append(
            {
                "the new prompt is": scenario.name,
                "trials": count,
                "rolled back %": rate([bool(d) for d in days]),
            }
            | {"median day": f"{median:.0f}" if np.isfinite(median) else ""}
            | {"said to help %": rate([bool(f and f.lead.low > 0) for f in figures])}
            | {
                "interval holds the truth %": rate(
                    [f.lead.low <= scenario.gain <= f.lead.high for f in figures if f]
                )
            }
        )
    return rows


def _models() -> list[dict[str, Any]]:
    rows = []
    for name, found in models.measure():
        assert found.evidence
        verdict = found.evidence
        print(f"{name}: {found.verdict}, {verdict.reason}", flush=True)
        rows.append(
            {"change": name, "verdict": found.verdict, "before": verdict.incumbent.percent()}
            | {"after": verdict.candidate.percent(), "lead": verdict.lead.percent(signed=True)}
            | {f"requests, of {models.REQUESTS}": verdict.notes["runs"] // 2}
        )
    return rows


def main(
    *, only: Annotated[tuple[Part, ...], cyclopts.Parameter(negative="")] = (), trials: int = 200
) -> None:
    parts = {
        "stopping": lambda: _stopping(trials),
        "idle": lambda: [{"tries": trials // 2, "passed %": rate(idle.measure(trials // 2))}],
        "serving": lambda: _serving(trials),
        "models": _models,
    }
    for name in only or parts:
        rows = parts[name]()
        print_table(list(rows[0]), [list(row.values()) for row in rows])
        write_results(f"trying-{name}", {"rows": rows})


cyclopts.run(main)
