"""`make bench-agent`: the keep rate in simulation, then a real model before and after a patch."""

from typing import Any, Literal

import cyclopts

from benchmarks.agent import bfcl, simulation
from benchmarks.workspace import write_results
from strop_flows.cli.terminal import console, print_table


def main(
    only: Literal["simulation", "bfcl"] | None = None,
    trials: int = 1000,
    each: int = 20,
    model: str = bfcl.MODEL,
    writer: str = bfcl.WRITER,
) -> None:
    results: dict[str, Any] = {}
    if only != "bfcl":
        results["simulation"] = simulation.measure(trials)
        print_table(
            ["agent", "gain", "kept %", "kept % in full", "runs", "runs in full"],
            [
                (row["agent"], f"{100 * row['gain']:+.0f}", *map(_kept, both), *map(_runs, both))
                for row in results["simulation"]
                for both in [(row["early"], row["full"])]
            ],
        )
    if only != "simulation":
        results["bfcl"] = found = bfcl.measure(each, model, writer)
        if found["verdict"] is None:
            console.print("No patch was written.")
        else:
            rows = [
                (
                    name,
                    r["lead"].n,
                    r["before"].percent(),
                    r["after"].percent(),
                    r["lead"].percent(signed=True),
                )
                for name, r in found["rates"].items()
            ]
            console.print(found["guidance"])
            print_table(["held-out tasks", "n", "before", "after", "lead"], rows)
            console.print(f"{found['verdict'].outcome}: {found['verdict'].reason}")
    write_results("agent" if only is None else f"agent-{only}", results)


def _kept(found: dict[str, Any]) -> str:
    return "{:.1f} [{:.1f}, {:.1f}]".format(*(100 * found[name] for name in ("kept", "low", "high")))


def _runs(found: dict[str, Any]) -> str:
    return f"{found['runs'].mean:.0f} ± {found['runs'].high - found['runs'].mean:.0f}"


cyclopts.run(main)
