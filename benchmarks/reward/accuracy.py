"""Accuracy on human pairs, on adversarial pairs, against spoiled copies, and in picking from candidates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.reward import rivals
from benchmarks.reward.folds import FEATURES, FOLDS, HUMAN, Labelled, fold_models, fold_of, labelled
from benchmarks.reward.rivals import Scorer
from benchmarks.workspace import CACHE, data
from strop.conversations import Layout, read_records
from strop.labels.table import Labels
from strop.release.statistics import Estimate, difference, estimate
from strop.reward.features import Example
from strop.reward.measure import metrics
from strop.reward.measure.evaluation import record_labels, record_sets
from strop.reward.measure.evidence import probe_rates
from strop.reward.measure.picking import PICKERS, picks, set_scores
from strop.reward.model import RewardModel
from strop.reward.train.corpus import liked
from strop.store import Store, key
from strop_flows.cli.demo import SAMPLE

PROBED_PER_FOLD = 20
Table = dict[str, dict[str, Any]]


def human(store: Store, presets: list[str]) -> dict[str, Table]:
    found = labelled(store, HUMAN)
    folds = list(found.folds())
    tests = [test.testable() for *_, test in folds]
    models = {f"strop {p}": fold_models(store.changed(features=FEATURES[p]), found) for p in presets}
    scorers: dict[str, list[Scorer]] = {
        name: [partial(_values, store, m) for m in own] for name, own in models.items()
    }
    scorers["longer wins"] = [rivals.longer] * FOLDS
    scorers["reference recipe"] = [
        rivals.reference(store, pd.concat(fold[:2]), found.texts) for fold in folds
    ]
    if "accurate" in presets:
        scorers["linear probe"] = [rivals.linear_probe(store, *fold[:2], found.texts) for fold in folds]

    test = pd.concat(tests)
    leads = {
        name: np.concatenate(
            [_leads(scorer, part, found.texts) for scorer, part in zip(own, tests, strict=True)]
        )
        for name, own in scorers.items()
    }
    hard, hard_texts = record_labels(list(read_records(data("preferences/llmbar.jsonl"), Layout())))
    hard = hard[hard["source"] == "llmbar-adversarial"]
    pairs: Table = {}
    for name, own in scorers.items():
        adversarial = np.mean([metrics.correctness(_leads(s, hard, hard_texts), hard) for s in own], axis=0)
        pairs[name] = _row(leads[name], leads["longer wins"], test) | {
            "LLMBar": estimate(adversarial, hard["group_id"])
        }
    for name in models:
        pairs[name]["calibration error"] = metrics.calibration_error(leads[name], test)
    probes = {name: _probes(store, own, tests, found) for name, own in models.items()}
    return {"Human pairs": pairs, "Original preferred": probes} | _against_trl(store, found, leads, tests[0])


def candidates(store: Store, name: str, preset: str) -> dict[str, Estimate]:
    """`sample` is the bundled one: the only set whose candidates all come from one model."""
    path = SAMPLE if name == "sample" else data(f"candidates/{name}.jsonl")
    store = store.changed(goal=name, features=FEATURES[preset])
    models = fold_models(store, labelled(store, [str(path)]))
    sets, rows, groups = record_sets(list(read_records(path, Layout()))), [], []
    for number, model in enumerate(models):
        own = [s for s in sets if fold_of(s.group) == number]
        rows += [
            picks(model, s, found, len(s.outputs))
            for s, found in zip(own, set_scores(model, own, store), strict=True)
        ]
        groups += [s.group for s in own]
    table = np.array(rows)
    figures = {picker: estimate(table[:, i], groups) for i, picker in enumerate(PICKERS)}
    return figures | {"gain over random": difference(table[:, 0], table[:, 1], groups)}


def _values(store: Store, model: RewardModel, examples: Any) -> np.ndarray:
    return model.score(examples, store).values


def _leads(scorer: Scorer, labels: Labels, texts: dict[int, Example]) -> np.ndarray:
    return np.subtract(*np.split(scorer([texts[i] for i in [*labels["first"], *labels["second"]]]), 2))


def _row(leads: np.ndarray, length: np.ndarray, test: Labels) -> dict[str, Any]:
    right, groups, similar = metrics.correctness(leads, test), test["group_id"], metrics.similar_length(test)
    untouched = (test["split"] == "test").to_numpy()
    return {
        "all": estimate(right, groups),
        "lead over longer": difference(right, metrics.correctness(length, test), groups),
        "similar length": estimate(right[similar], groups[similar]),
        "untouched fifth": estimate(right[untouched], groups[untouched]),
    }


def _probes(store: Store, models: list[RewardModel], tests: list[Labels], found: Labelled) -> dict[str, Any]:
    wins: dict[str, list[bool]] = {}
    for model, test in zip(models, tests, strict=True):
        originals = [found.texts[i] for i in liked(test, PROBED_PER_FOLD)["first"]]
        for kind, own in probe_rates(model, originals, store, only_evident=False).items():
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
