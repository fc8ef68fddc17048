"""Public data through strop's own import and extraction, in five folds by group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmarks.workspace import data
from strop.labels.extraction import extract
from strop.labels.importing import import_sources
from strop.labels.table import Labels
from strop.reward.features import Example, FeatureSet
from strop.reward.model import RewardModel
from strop.reward.train.calibrated import fit
from strop.reward.train.corpus import texts_of, training_corpus
from strop.reward.train.loop import new_network
from strop.store import Store

FOLDS = 5
FEATURES: dict[str, dict[str, Any]] = {
    "accurate": {},
    "fast": {"preset": "fast"},
    "surface": {"sources": ["surface"]},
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


def fold_models(store: Store, found: Labelled) -> list[RewardModel]:
    """What `strop run` trains, once for each fold."""
    features, settings, models = FeatureSet(store.settings.features), store.settings.train, []
    for training, validation, _ in found.folds():
        corpus, hardened = training_corpus(store, features, training, found.texts)
        start = new_network(corpus, hardened, settings)
        models.append(fit(start, features, corpus, hardened, validation, settings).model)
    return models
