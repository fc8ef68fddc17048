"""The starting text, stock dspy.GEPA, MIPROv2 and strop, on held-out rows at one budget, with real local models."""

import argparse
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from statistics import fmean
from typing import Any

from benchmarks.evolve.arms import Arena, Found, by_stock_gepa, by_strop
from benchmarks.evolve.tasks import arithmetic, function_choice
from benchmarks.workspace import cached_store, write_results
from strop.llm.client import chat_model
from strop.release.statistics import difference, estimate

STOCK = "stock dspy.GEPA"
ARMS: dict[str, Callable[[Arena, int, int], Found]] = {
    "starting text": lambda arena, seed, calls: Found(arena.task.start, 0, 0, {}),
    STOCK: by_stock_gepa,
    "MIPROv2": lambda arena, seed, calls: by_strop(arena, seed, calls, "mipro"),
    "strop": by_strop,
    "strop, half the budget": lambda arena, seed, calls: by_strop(arena, seed, calls // 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--reflection-model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    for name, default in {
        "calls": 60,
        "seeds": 1,
        "validation": 10,
        "test": 40,
        "reflection-tokens": 48,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    # Stock GEPA has no limit on size, so strop's is eased to what one reflection can write.
    limits = {"reflection_tokens": options.reflection_tokens, "growth": 15, "patience": 8}
    results = {}
    with cached_store("evolve") as store:
        settings = store.settings.changed(chat={"concurrency": 64}, evolve=limits)
        models = [
            chat_model(settings.chat, name, store) for name in (options.model, options.reflection_model)
        ]
        for task in (arithmetic(), function_choice()):
            sizes = {"train": 12, "validation": options.validation, "test": options.test}
            train, validation, test = (task.split(name, size) for name, size in sizes.items())
            arena = Arena(task, models[0], models[1], settings, train, validation, test)
            results[task.name] = _report(arena, _race(arena, options.seeds, options.calls))
    write_results("evolve", {"options": vars(options), "tasks": results})


def _race(arena: Arena, seeds: int, calls: int) -> dict[str, list[Found]]:
    """Side by side, so that their requests share batches. The last arm replays the start of the one before."""
    arena.rollouts().of(arena.target.parts, arena.train + arena.validation + arena.test)
    logging.getLogger("dspy").setLevel(logging.ERROR)
    found: dict[str, list[Found]] = {}
    with (
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        ThreadPoolExecutor(len(ARMS) * seeds) as pool,
    ):
        for names in (list(ARMS)[:-1], list(ARMS)[-1:]):
            runs = {
                name: [pool.submit(ARMS[name], arena, seed, calls) for seed in range(seeds)] for name in names
            }
            found |= {name: [run.result() for run in own] for name, own in runs.items()}
    return found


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
        gain, lead = (difference(rows[name], rows[other]) for other in ("starting text", STOCK))
        calls, reflections = fmean(each.calls for each in own), fmean(each.reflections for each in own)
        report[name] = {
            "accuracy": accuracy,
            "gain": gain,
            "against_stock": lead,
            "seeds": seeds,
            "found": own,
        }
        print(
            f"{name:24}{accuracy.percent():20}{gain.percent(True):24}{lead.percent(True):24}"
            f"{calls:5.1f}  {reflections:11.1f}  {seeds}",
            flush=True,
        )
    return report


if __name__ == "__main__":
    main()
