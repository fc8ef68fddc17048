"""Accuracy on human pairs, on adversarial pairs, and against spoiled copies."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.reward import rivals
from benchmarks.reward.folds import FEATURES, HUMAN, Labelled, climbs, labelled
from benchmarks.reward.rivals import Scorer
from benchmarks.workspace import CACHE, data
from strop.conversations import Layout, read_records
from strop.labels.table import Labels
from strop.release.statistics import difference, estimate
from strop.reward.features import Example
from strop.reward.measure import metrics
from strop.reward.measure.evaluation import label_leads, record_labels
from strop.reward.measure.probes import probe_rates
from strop.reward.model import RewardModel
from strop.reward.train.corpus import liked
from strop.store import Store, key

PROBED_PER_FOLD = 20
Table = dict[str, dict[str, Any]]


def human(store: Store, presets: list[str], with_rivals: bool) -> dict[str, Table]:
    found = labelled(store, HUMAN)
    folds = list(found.folds())
    tests = [test.testable() for *_, test in folds]
    test = pd.concat(tests)
    models = {
        f"strop {p}": [c.model for c in climbs(store.changed(features=FEATURES[p]), found)] for p in presets
    }
    leads = {
        name: np.concatenate(
            [label_leads(m, part, found.texts, store) for m, part in zip(own, tests, strict=True)]
        )
        for name, own in models.items()
    } | {"longer wins": _leads(rivals.longer, test, found.texts)}
    if with_rivals:
        lines = [rivals.linear_probe(store, *fold[:2], found.texts) for fold in folds]
        leads["linear probe"] = np.concatenate(
            [_leads(s, part, found.texts) for s, part in zip(lines, tests, strict=True)]
        )
    pairs: Table = {name: row(own, leads["longer wins"], test) for name, own in leads.items()}
    hard, texts = record_labels(list(read_records(data("preferences/llmbar.jsonl"), Layout())))
    hard = hard[hard["source"] == "llmbar-adversarial"]
    texts = {i: texts[i] for i in hard.outputs()}
    pairs["longer wins"]["LLMBar"] = estimate(
        metrics.correctness(_leads(rivals.longer, hard, texts), hard), hard["group_id"]
    )
    for name, own in models.items():
        right = np.mean([metrics.correctness(label_leads(m, hard, texts, store), hard) for m in own], axis=0)
        pairs[name]["LLMBar"] = estimate(right, hard["group_id"])
        pairs[name]["calibration error"] = metrics.calibration_error(leads[name], test)
    spoiled = {name: probes(store, own, tests, found) for name, own in models.items()}
    tables = {"Human pairs": pairs, "Original preferred": spoiled}
    return tables | (_against_trl(store, found, leads, tests[0]) if with_rivals else {})


def _leads(scorer: Scorer, labels: Labels, texts: dict[int, Example]) -> np.ndarray:
    return np.subtract(*np.split(scorer([texts[i] for i in [*labels["first"], *labels["second"]]]), 2))


def row(leads: np.ndarray, length: np.ndarray, test: Labels) -> dict[str, Any]:
    right, groups, similar = metrics.correctness(leads, test), test["group_id"], metrics.similar_length(test)
    untouched = (test["split"] == "test").to_numpy()
    return {
        "all": estimate(right, groups),
        "lead over longer": difference(right, metrics.correctness(length, test), groups),
        "similar length": estimate(right[similar], groups[similar]),
        "untouched fifth": estimate(right[untouched], groups[untouched]),
        "its lead over longer": difference(
            right[untouched], metrics.correctness(length, test)[untouched], groups[untouched]
        ),
    }


def probes(store: Store, models: list[RewardModel], tests: list[Labels], found: Labelled) -> dict[str, Any]:
    wins: dict[str, list[bool]] = {}
    for model, test in zip(models, tests, strict=True):
        originals = [found.texts[i] for i in liked(test, PROBED_PER_FOLD)["first"]]
        for kind, own in probe_rates(model, originals, store).items():
            wins.setdefault(kind, []).extend(own)
    return {kind: estimate(own) for kind, own in wins.items()}


def _against_trl(
    store: Store, found: Labelled, leads: dict[str, np.ndarray], test: Labels
) -> dict[str, Table]:
    training = pd.concat(next(found.folds())[:2])
    theirs = _kept(
        key(*test["first"]), lambda: _leads(rivals.trl(store, training, found.texts), test, found.texts)
    )
    first_fold = {name: own[: len(test)] for name, own in leads.items()} | {"TRL RewardTrainer": theirs}
    right = {name: metrics.correctness(own, test) for name, own in first_fold.items()}
    return {
        "First fold": {
            name: {
                "all": estimate(own, test["group_id"]),
                "lead over TRL": difference(own, right["TRL RewardTrainer"], test["group_id"]),
            }
            for name, own in right.items()
        }
    }


def _kept(name: int, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = CACHE / f"trl{name}.npy"
    if not path.exists():
        np.save(path, compute())
    return np.load(path)
