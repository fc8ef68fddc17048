"""Adaptive stopping on IFEval's recorded answers, 17 to a prompt, drawn in shuffled order."""

from typing import Any

import numpy as np

from benchmarks.sharpen.training import trained_on
from benchmarks.workspace import cached_store, data
from strop.conversations import Layout, read_records
from strop.conversations.questions import prompt_key
from strop.conversations.splits import split_of
from strop.release.statistics import difference, estimate
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.selection import Selector
from strop.sharpen.tasks import Task
from strop.sharpen.tune.stopping import Pool, fit_sampling, trace_paths
from strop_flows.cli.terminal import console, print_table


def run(sources: list[str]) -> dict[str, Any]:
    path = data("candidates/ifeval.jsonl")
    with cached_store("sharpen-ifeval") as store:
        store = store.changed(features={"sources": sources})
        models = Models(store.settings, trained_on(store, path), store)
        pools: dict[str, list[Pool]] = {"train": [], "validation": [], "test": []}
        for record in read_records(path, Layout()):
            # Each answer costs one, so that tokens count samples.
            candidates = [Candidate(output.text, tokens=1) for output in record.outputs]
            truth = [output.score or 0.0 for output in record.outputs]
            pool = Pool(Selector(models.scorer("reward"), Task(record.prompt)), candidates, truth)
            pools[split_of(prompt_key(record.prompt.text))].append(pool)
        limits = store.changed(sharpen={"token_share": 0.5, "waves": 16}).settings.sharpen
        samples, stopping, wave = fit_sampling(trace_paths(pools["validation"]), limits, None)
        paths = trace_paths(pools["test"])

    outcomes = {f"best of {n}": paths.outcome(n) for n in (1, 2, 4, 8, 17)}
    outcomes["adaptive"] = paths.outcome(samples, stopping, wave)
    everything = outcomes["best of 17"][0]
    results = {
        name: {
            "score": estimate(truth),
            "lead": difference(truth, everything),
            "samples": float(np.mean(drawn)),
        }
        for name, (truth, drawn) in outcomes.items()
    }
    console.print(
        f"IFEval, {len(everything)} test prompts; up to {samples} samples, stopping rule: {bool(stopping)}"
    )
    print_table(
        ["picker", "true score", "against all 17", "samples"],
        [
            (
                name,
                estimate(truth).percent(),
                difference(truth, everything).percent(True),
                f"{drawn.mean():.1f}",
            )
            for name, (truth, drawn) in outcomes.items()
        ],
    )
    return results
