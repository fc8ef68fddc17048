"""Public data through strop's own import and extraction, in five folds by group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.workspace import data
from strop.labels.extraction import extract
from strop.labels.importing import import_sources
from strop.labels.table import Labels
from strop.reward.features import Example
from strop.reward.train import planning
from strop.reward.train.corpus import texts_of, training_corpus
from strop.reward.train.ladder import Climbed, climb
from strop.reward.train.loop import new_network
from strop.reward.train.planning import Plan
from strop.store import Store

FOLDS = 5
FEATURES: dict[str, dict[str, Any]] = {
    "default": {},
    "top": {"minutes": 1e6},
    "accurate": {"preset": "accurate"},
    "fast": {"preset": "fast"},
    "counts": {"sources": ["grounding", "surface"]},
}
HUMAN = [f"preferences/{name}.jsonl" for name in ("oasst", "pandalm", "tulu")]


@dataclass(frozen=True)
class Labelled:
    labels: Labels
    texts: dict[int, Example]

    def folds(self) -> Iterator[tuple[Labels, Labels, Labels]]:
        """Training, validation and test labels, in the product's own proportions."""
        groups = self.labels["group_id"]
        for number in range(FOLDS):
            test = fold_of(groups) == number
            validation = ~test & (groups // 1_000_000 % 80 < 15)
            yield self.labels[~test & ~validation], self.labels[validation], self.labels[test]


def fold_of(group: "int | pd.Series") -> "int | pd.Series":
    return group // 10_000 % FOLDS


def labelled(store: Store, files: Sequence[str]) -> Labelled:
    import_sources(store, [data(name) for name in files])
    labels = extract(store)
    labels = labels[labels["first"] != labels["second"]].reset_index(drop=True)
    return Labelled(labels, texts_of(store, labels))


def plan_for(store: Store, found: Labelled) -> Plan:
    plan = planning.plan(store, found.labels)
    print(*plan.reasons, sep="\n", flush=True)
    return plan


def climbs(store: Store, found: Labelled, plan: Plan | None = None) -> list[Climbed]:
    """What `strop run` trains, once for each fold. As at the gate, a fold gets its own groups' spoiled copies."""
    plan, settings = plan or plan_for(store, found), store.settings.train
    corpus, made = training_corpus(store, plan.features, found.labels, found.texts)
    start = partial(new_network, settings=settings)
    return [climb(plan, corpus, made, start, settings, *fold[:2]) for fold in found.folds()]
