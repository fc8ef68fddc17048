"""The texts and vectors behind a table of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from strop.conversations import examples as stored_examples
from strop.conversations import note_loans
from strop.labels import Labels
from strop.reward.features import Example, FeatureSet, Vectors
from strop.reward.rungs import Contest
from strop.reward.train import spoiling
from strop.store import Store, key

SPOILED = "spoiled"
SPOILED_ORIGINALS = 150
# Some copies are hard to tell from their originals. At full weight those cost several points on real labels.
SPOILED_WEIGHT = 0.25


@dataclass(frozen=True)
class Corpus:
    ids: pd.Index
    examples: Sequence[Example]
    vectors: Vectors
    cache: Store | None = None

    @cached_property
    def texts(self) -> dict[int, Example]:
        return dict(zip(self.ids, self.examples, strict=True))

    def rows(self, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each label's outputs. A thumb's second is -1."""
        return self.ids.get_indexer(labels["first"]), self.ids.get_indexer(labels["second"])

    def unread(self) -> list[int]:
        """The outputs whose features could not be made."""
        return self.ids[self.vectors.failed()].tolist()


def texts_of(store: Store, labels: Labels) -> dict[int, Example]:
    ids = labels.outputs()
    return dict(zip(ids, stored_examples(store, ids), strict=True))


def contests(labels: Labels, texts: dict[int, Example]) -> list[Contest]:
    rows = zip(labels["first"], labels["second"], labels.is_pair, strict=True)
    return [Contest(*texts[first], texts[second][1] if pair else None) for first, second, pair in rows]


def gather(store: Store | None, features: FeatureSet, texts: dict[int, Example]) -> Corpus:
    examples = list(texts.values())
    return Corpus(pd.Index(list(texts)), examples, features.attempt(examples, store), store)


def liked(labels: Labels, limit: int) -> Labels:
    """For some prompts, a label whose `first` was liked. The choice is by hash, and changes little as labels grow."""
    won = labels.winner_first().sort_values(["prompt_id", "first"])
    people_first = won.iloc[np.argsort(won["origin"] != "people", kind="stable")]
    return people_first.drop_duplicates("prompt_id").head(limit)


def copies_of(
    store: Store | None, originals: Sequence[Example], style: spoiling.Style
) -> tuple[list[spoiling.Copy], list[Example]]:
    """Spoiled copies, and each as an example. Deleting a conversation will find those that quote it."""
    made = spoiling.spoiled(originals, style)
    if store:
        note_loans(store, {(lender, originals[copy.position][0]) for copy in made for lender in copy.lenders})
    return made, [(originals[copy.position][0], copy.text) for copy in made]


def spoiled(
    store: Store | None, labels: Labels, texts: dict[int, Example]
) -> tuple[Labels, dict[int, Example]]:
    """Made-up pairs in which a liked output beats a spoiled copy of itself, and the copies' texts."""
    chosen = liked(labels, SPOILED_ORIGINALS)
    originals = [texts[output_id] for output_id in chosen["first"]]
    made, copies = copies_of(store, originals, spoiling.TRAINING)
    ids = [key("spoiled", *copy) for copy in copies]
    # These few stand for all the labels, so their weight keeps up with the number of those.
    weight = SPOILED_WEIGHT * max(1, len(labels) / max(len(made), 1) / 4)
    pairs = chosen.iloc[[copy.position for copy in made]]
    pairs = pairs.assign(second=np.array(ids, dtype=np.int64), target=1.0, weight=weight, origin=SPOILED)
    return pairs, dict(zip(ids, copies, strict=True))


def training_corpus(
    store: Store | None, features: FeatureSet, training: Labels, texts: dict[int, Example]
) -> tuple[Corpus, Labels]:
    """Vectors for `texts` and for spoiled copies, and the training labels with the copies' pairs added."""
    pairs, copies = spoiled(store, training, texts)
    corpus = gather(store, features, texts | copies)
    return corpus, pd.concat([training, pairs[~pairs["second"].isin(corpus.unread())]])
