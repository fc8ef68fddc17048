"""A reward model from a file of candidate sets, by the product's own steps but without MLflow or the gate."""

from dataclasses import replace
from pathlib import Path

from strop.conversations import Layout
from strop.labels.extraction import extract
from strop.labels.importing import import_sources
from strop.labels.snapshots import take_snapshot
from strop.reward.features import FeatureSet
from strop.reward.model import RewardModel
from strop.reward.train.calibrated import fit
from strop.reward.train.corpus import texts_of, training_corpus
from strop.reward.train.loop import new_network
from strop.store import Store


def trained_on(store: Store, path: Path) -> RewardModel:
    """It learns from the train split and stops by the validation split."""
    import_sources(store, [path], Layout(origin="checks"))
    snapshot, features = take_snapshot(store, extract(store)), FeatureSet(store.settings.features)
    corpus, training = training_corpus(
        store, features, snapshot.split("train"), texts_of(store, snapshot.labels)
    )
    start = new_network(corpus, training, store.settings.train)
    found = fit(start, features, corpus, training, snapshot.split("validation"), store.settings.train)
    return replace(found.model, version=1)
