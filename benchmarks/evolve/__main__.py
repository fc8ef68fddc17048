"""The starting text, stock dspy.GEPA, and strop on half its budget, on held-out rows with real local models."""

import argparse
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from statistics import fmean
from typing import Any

from benchmarks.evolve.arms import Arena, Found, by_stock_gepa, by_strop
from benchmarks.evolve.tasks import TASKS
from benchmarks.workspace import cached_store, write_results
from strop.llm.client import chat_model
from strop.release.statistics import difference, estimate

START, STOCK = "start", "stock"
Arm = Callable[[Arena, int, int], Found]
ARMS: dict[str, Arm] = {
    START: lambda arena, seed, calls: Found(arena.task.start, 0, 0, {}),
    STOCK: by_stock_gepa,
    "strop-half": lambda arena, seed, calls: by_strop(arena, seed, calls // 2),
    "strop": by_strop,
    "mipro": lambda arena, seed, calls: by_strop(arena, seed, calls, "mipro"),
}
NUMBERS = {"calls": 80, "seeds": 3, "train": 20, "validation": 10, "test": 30, "reflection-tokens": 64}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--reflection-model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--url", help="the task model's server, ending in /v1; without it, this process")
    parser.add_argument("--reflection-url", help="the reflection model's server, likewise")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=[STOCK, "strop-half"])
    for name, default in NUMBERS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    arms, results = {name: ARMS[name] for name in (START, *options.arms)}, {}
    with cached_store("evolve") as store:
        settings = store.settings.changed(
            chat={"concurrency": 12}, evolve={"reflection_tokens": options.reflection_tokens}
        )
        model, reflector = (
            chat_model(settings.changed(chat={"url": url}).chat, name, store)
            for name, url in (
                (options.model, options.url),
                (options.reflection_model, options.reflection_url),
            )
        )
        for task in (TASKS[name]() for name in options.tasks):
            splits = (task.split(name, vars(options)[name]) for name in ("train", "validation", "test"))
            arena = Arena(task, model, reflector, settings, *splits)
            results[task.name] = _report(arena, _race(arena, arms, options.seeds, options.calls))
    write_results("evolve", {"options": vars(options), "tasks": results})


def _race(arena: Arena, arms: dict[str, Arm], seeds: int, calls: int) -> dict[str, list[Found]]:
    """Side by side, so that their requests share batches."""
    arena.rollouts().of(arena.target.parts, arena.validation)
    logging.getLogger("dspy").setLevel(logging.ERROR)
    with (
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        ThreadPoolExecutor(len(arms) * seeds) as pool,
    ):
        runs = {name: [pool.submit(arm, arena, s, calls) for s in range(seeds)] for name, arm in arms.items()}
        return {name: [run.result() for run in own] for name, own in runs.items()}


def _report(arena: Arena, found: dict[str, list[Found]]) -> dict[str, Any]:
    """A row's score is its mean over the seeds, so intervals cover the sampling of rows and not of seeds."""
    rollouts, report = arena.rollouts(), {}
    by_seed = {
        name: [[r.score == 1 for r in rollouts.of({"text": each.text}, arena.test)] for each in own]
        for name, own in found.items()
    }
    rows = {name: list(map(fmean, zip(*own, strict=True))) for name, own in by_seed.items()}
    print(
        f"\n{arena.task.name:24}{'accuracy':20}{'against the start':24}{'against stock':24}calls  reflections  seeds"
    )
    for name, own in found.items():
        accuracy, seeds = estimate(rows[name]), [round(100 * fmean(scores), 1) for scores in by_seed[name]]
        gain = difference(rows[name], rows[START])
        lead = difference(rows[name], rows[STOCK]) if STOCK in rows else None
        calls, reflections = fmean(each.calls for each in own), fmean(each.reflections for each in own)
        report[name] = {
            "accuracy": accuracy,
            "gain": gain,
            "against_stock": lead,
            "seeds": seeds,
            "found": own,
        }
        print(
            f"{name:24}{accuracy.percent():20}{gain.percent(True):24}{lead.percent(True) if lead else '':24}"
            f"{calls:5.1f}  {reflections:11.1f}  {seeds}",
            flush=True,
        )
    for name, own in found.items():
        for text in dict.fromkeys(each.text for each in own):
            print(f"{name}: {text!r}", flush=True)
    return report


if __name__ == "__main__":
    main()
