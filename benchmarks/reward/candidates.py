"""The true score of the pick from recorded candidates, beside always taking the strongest source model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.reward import facts
from benchmarks.reward.accuracy import probes
from benchmarks.reward.folds import FEATURES, FOLDS, climbs, fold_of, labelled
from benchmarks.workspace import data
from strop.conversations import Layout, read_records
from strop.conversations.records import Record
from strop.release.statistics import Estimate, difference, estimate
from strop.reward.measure.picking import PICKERS, CandidateSet, picks, set_scores
from strop.store import Store, key
from strop_flows.cli.demo import SAMPLE

BOOTSTRAPS = 200


def measure(store: Store, name: str, preset: str) -> dict[str, Any]:
    """`sample` is the bundled set, all from one model. `new-kinds` is that, with each kind of check in one fold."""
    path = SAMPLE if name in ("sample", "new-kinds") else data(f"candidates/{name}.jsonl")
    store = store.changed(goal=name, features=FEATURES[preset])
    records = list({r.prompt.text: r for r in read_records(path, Layout())}.values())
    kinds = sorted({_kind(record) for record in records})
    # Each prompt is a group of its own, even where its question is asked of other passages too.
    groups = {r.prompt.text: abs(key("fold", r.prompt.text)) for r in records}
    if name == "new-kinds":
        for r in records:
            groups[r.prompt.text] += (kinds.index(_kind(r)) % FOLDS - fold_of(groups[r.prompt.text])) * 10_000
    found = labelled(store, [str(path)])
    found = replace(
        found, labels=found.labels.assign(group_id=[groups[found.texts[i][0]] for i in found.labels["first"]])
    )
    models = [climbed.model for climbed in climbs(store, found)]

    rows, answers = [], []
    for number, model in enumerate(models):
        own = [r for r in records if fold_of(groups[r.prompt.text]) == number]
        strongest = _strongest([r for r in records if fold_of(groups[r.prompt.text]) != number])
        sets = [
            CandidateSet(r.prompt.text, [o.text for o in r.outputs], [o.score or 0 for o in r.outputs], 0)
            for r in own
        ]
        for record, one, scores in zip(own, sets, set_scores(model, sets, store), strict=True):
            theirs = [o.score or 0 for o in record.outputs if o.source == strongest] or one.truth
            rows.append([*picks(model, one, scores, len(one.outputs), store), np.mean(theirs)])
            answers += [
                (len(rows), f"{record.source} {o.source}", o.score, value)
                for o, value in zip(record.outputs, scores.values, strict=True)
            ]
    table = np.array(rows)
    figures: dict[str, Any] = {
        picker: estimate(table[:, i]) for i, picker in enumerate((*PICKERS, "strongest source"))
    }
    figures["lead over it"] = difference(table[:, 0], table[:, -1])
    figures["sources"] = " ".join(sorted({source for model in models for source in model.features.sources}))
    if name == "ragtruth":
        figures["AUC within a model"] = _within(
            pd.DataFrame(answers, columns=["prompt", "cell", "truth", "value"])
        )
        figures["changed fact"] = facts.preferred(store, models)
        spoiled = probes(store, models, [test for *_, test in found.folds()], found)
        figures |= {f"over {kind}": share for kind, share in spoiled.items()}
    return figures


def _kind(record: Record) -> str:
    return " ".join(sorted(check.type for check in record.checks))


def _strongest(records: list[Record]) -> str:
    scores = pd.DataFrame(
        [(o.source, o.score) for r in records for o in r.outputs], columns=["source", "score"]
    )
    return str(scores.groupby("source")["score"].mean().idxmax())


def _within(answers: pd.DataFrame) -> Estimate:
    """The mean AUC inside each source model and task, where knowing a model's style cannot help."""
    cells = [cell for _, cell in answers.groupby("cell") if cell["truth"].nunique() > 1]
    prompts = int(answers["prompt"].max())

    def mean(weights: np.ndarray) -> float:
        return float(
            np.mean(
                [roc_auc_score(c["truth"], c["value"], sample_weight=weights[c["prompt"] - 1]) for c in cells]
            )
        )

    draws = [mean(weights) for weights in np.random.default_rng(0).exponential(size=(BOOTSTRAPS, prompts))]
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return replace(
        estimate(answers["truth"], answers["prompt"]), mean=mean(np.ones(prompts)), low=low, high=high
    )
