"""`make bench-sharpen`: gains and tokens with a real model, callers' waits, stopping on IFEval, and batches."""

from typing import Literal

import cyclopts

from benchmarks.sharpen import batch, ifeval, live, unseen, waiting
from benchmarks.workspace import write_results

RECORDED_SWEEP = 200


def main(
    only: Literal["live", "kinds", "forms", "waiting-own", "waiting-reward", "ifeval", "batch"] | None = None,
    sweep: int = RECORDED_SWEEP,
    tune_templates: bool = False,
) -> None:
    """A larger `sweep`, or `tune_templates`, generates what the recording lacks and adds it there."""
    parts = {
        "live": lambda: live.run(sweep, tune_templates),
        "kinds": unseen.run_kinds,
        "forms": unseen.run_forms,
        "waiting-own": lambda: waiting.run("own"),
        "waiting-reward": lambda: waiting.run("reward"),
        "ifeval": lambda: ifeval.run(["surface"]),
        "batch": batch.run,
    }
    for name, run in parts.items():
        if only in (None, name):
            write_results(f"sharpen-{name}", run())


cyclopts.run(main)
