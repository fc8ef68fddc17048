"""Outputs scored a second from cached features, beside the reference. The time does not depend on the weights."""

import json
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.reward.folds import FEATURES, HUMAN, labelled
from benchmarks.reward.reference import train_reference
from strop.reward.features import Example, FeatureSet
from strop.reward.model import RewardModel
from strop.reward.train.corpus import gather
from strop.reward.train.loop import new_network
from strop.store import Store, key

SCORED = 2000


def measure(store: Store, presets: list[str]) -> dict[str, dict[str, Any]]:
    found = labelled(store, HUMAN)
    examples = list(found.texts.values())[:SCORED]
    reference = _reference_scoring(store, examples)
    rows: dict[str, dict[str, Any]] = {"reference recipe": {"outputs/s": round(reference)}}
    for preset in presets:
        features = FeatureSet(store.changed(features=FEATURES[preset]).settings.features)
        network = new_network(gather(store, features, found.texts), found.labels, store.settings.train)
        rate = _rate(partial(RewardModel(features, features.describe(), network).score, examples, store))
        rows[f"strop {preset}"] = {"outputs/s": round(rate), "faster by": rate / reference}
    return rows


def _rate(score: Callable[[], Any]) -> float:
    return SCORED / median(timeit.repeat(score, number=1, repeat=5))


def _reference_scoring(store: Store, examples: list[Example]) -> float:
    """One query for each text and one pass for each output. Its retraining before every use is left out."""
    rng = np.random.default_rng(0)
    model = train_reference(*rng.normal(size=(3, 16, 1024)))
    with store.transaction() as connection:
        connection.execute(
            "create temporary table embeddings (key bigint primary key, vector vector) on commit drop"
        )
        for text in {text for example in examples for text in example}:
            connection.execute(
                "insert into embeddings values (%s, %s::vector)", [key(text), rng.random(1024).tolist()]
            )

        def look_up(text: str) -> np.ndarray:
            (row,) = connection.execute("select vector from embeddings where key = %s", [key(text)])
            return np.array(json.loads(row["vector"]))

        return _rate(lambda: [model.score(look_up(p), look_up(o)) for p, o in examples])
