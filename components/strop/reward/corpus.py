"""The texts and vectors behind a table of labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from strop.pairs.texts import examples as stored_examples
from strop.reward import edits
from strop.reward.features import Example, FeatureSet, Vectors
from strop.store import Store, key

SPOILED_ORIGINALS = 200


@dataclass(frozen=True)
class Corpus:
    ids: pd.Index
    examples: Sequence[Example]
    vectors: Vectors

    def rows(self, labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each label's outputs. A thumb's second is -1."""
        return self.ids.get_indexer(labels["first"]), self.ids.get_indexer(labels["second"])


def texts_of(store: Store, labels: pd.DataFrame) -> dict[int, Example]:
    ids = np.setdiff1d(labels[["first", "second"]].to_numpy(), [0]).tolist()
    return dict(zip(ids, stored_examples(store, ids), strict=True))


def gather(store: Store | None, features: FeatureSet, texts: dict[int, Example]) -> Corpus:
    examples = list(texts.values())
    return Corpus(pd.Index(list(texts)), examples, features.attempt(examples, store))


def liked(labels: pd.DataFrame, limit: int) -> list[int]:
    """One liked output for each of some prompts. The choice is by hash, so it changes little as labels grow."""
    clear = labels[(labels["target"] > 0.5) | ((labels["target"] < 0.5) & (labels["second"] != 0))]
    winners = clear.assign(first=clear["first"].where(clear["target"] > 0.5, clear["second"]))
    return (
        winners.sort_values(["prompt_id", "first"]).drop_duplicates("prompt_id")["first"].head(limit).tolist()
    )


def spoiled(labels: pd.DataFrame, texts: dict[int, Example]) -> tuple[dict[int, str], dict[int, Example]]:
    """Spoiled copies of some liked outputs, under ids of their own: the kind of each, and its texts."""
    originals = [texts[output_id] for output_id in liked(labels, SPOILED_ORIGINALS)]
    kinds, copies = {}, {}
    for position, kind, edit in edits.spoiled(originals, edits.TRAINING):
        example = (originals[position][0], edit)
        kinds[key("spoiled", *example)], copies[key("spoiled", *example)] = kind, example
    return kinds, copies
