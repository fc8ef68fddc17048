"""A snapshot: the validated labels that a run used, by id, under a hash."""

import hashlib
import io
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strop.labels.table import Labels
from strop.store import Store


@dataclass(frozen=True)
class Snapshot:
    hash: str
    labels: Labels

    def split(self, name: str) -> Labels:
        return self.labels[self.labels["split"] == name]

    def shuffled(self) -> "Snapshot":
        """With random targets outside the test split, to train a control on."""
        labels = self.labels.copy()
        rows = labels["split"] != "test"
        labels.loc[rows, "target"] = np.random.default_rng(0).permutation(labels.loc[rows, "target"])
        return replace(self, labels=labels)


def take_snapshot(store: Store, labels: Labels) -> Snapshot:
    """Store the labels, unless the same ones are already stored."""
    content = labels[["first", "second", "target", "weight", "evidence", "split"]].round(9)
    digest = hashlib.sha256(pd.util.hash_pandas_object(content, index=False).to_numpy().tobytes()).hexdigest()
    if not store.query("select 1 from snapshots where goal_id = %s and hash = %s", [store.goal_id, digest]):
        store.query(
            "insert into snapshots values (%s, %s, %b) on conflict do nothing",
            [digest, store.goal_id, labels.to_parquet(index=False)],
        )
    return Snapshot(digest, labels)


def stored_snapshot(store: Store, digest: str) -> Snapshot:
    (row,) = store.query(
        "select labels from snapshots where goal_id = %s and hash = %s", [store.goal_id, digest]
    )
    return Snapshot(digest, Labels(pd.read_parquet(io.BytesIO(row["labels"]))))
