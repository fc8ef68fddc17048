"""Training time and memory from 10,000 to 100,000 pairs, with made-up vectors already in the cache."""

import multiprocessing
import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels.extraction import extract
from strop.labels.snapshots import take_snapshot
from strop.release import tracking
from strop.reward.features import FeatureSet
from strop.reward.features.cache import cached
from strop.reward.train import stages
from strop.settings import Settings
from strop.store import Store, embedded, open_store

SIZES = (10_000, 100_000)
BATCH = 5000


def measure() -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    with (
        tempfile.TemporaryDirectory() as home,
        open_store(Settings(home=Path(home)).changed(features={"preset": "accurate"})) as store,
    ):
        try:
            for stored, size in zip((0, *SIZES), SIZES, strict=False):
                for start in range(stored, size, BATCH):
                    _add_pairs(store, start)
                # A process of its own, so that its peak memory is the run's.
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, gigabytes = pool.apply(_train, [store])
                rows[f"{size:,} pairs"] = {"seconds": seconds, "peak GB": gigabytes}
        finally:
            embedded.stop(store.settings)
    small, large = rows.values()
    large["times as long"] = large["seconds"] / small["seconds"]
    return rows


def _add_pairs(store: Store, start: int) -> None:
    rng, features = np.random.default_rng(start), FeatureSet(store.settings.features)
    examples = [
        (f"Question {n}?", f"Answer {n}{side}.") for n in range(start, start + BATCH) for side in "ab"
    ]
    prompts, outputs = map(list, zip(*examples, strict=True))
    made = {}
    for name in ("reader", "embedding"):
        source = features.sources[name]
        shapes = source.vectors([("A prompt", "An output")], store)
        width = shapes.prompt.shape[1] + shapes.output.shape[1]
        made[name] = cached(store, source.identity, examples, prompts, partial(_random, rng, width))
    states = made["reader"]
    features.vectors(examples, store)
    quality = states[:, :50].sum(1) + rng.normal(size=len(states))
    records = [
        Record(
            Prompt(prompts[i]),
            (Output(outputs[i]), Output(outputs[i + 1])),
            "a" if quality[i] > quality[i + 1] else "b",
        )
        for i in range(0, len(examples), 2)
    ]
    save(store, records)


def _random(rng: np.random.Generator, width: int, items: list[Any]) -> np.ndarray:
    return rng.random((len(items), width))


def _train(store: Store) -> tuple[float, float]:
    tracking.experiment_id(store)
    started = time.perf_counter()
    snapshot = take_snapshot(store, extract(store))
    with tracking.run(store, "scale") as run_id:
        stages.gate_version(store, stages.train_version(store, snapshot, run_id), snapshot)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
