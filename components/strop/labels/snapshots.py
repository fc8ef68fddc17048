"""A snapshot: the validated labels that a run used, by id, under a hash."""

import hashlib
import io
from dataclasses import dataclass

import pandas as pd

from strop.store import Store


@dataclass(frozen=True)
class Snapshot:
    hash: str
    labels: pd.DataFrame

    def split(self, name: str) -> pd.DataFrame:
        return self.labels[self.labels["split"] == name]


def take_snapshot(store: Store, labels: pd.DataFrame) -> Snapshot:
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
    return Snapshot(digest, pd.read_parquet(io.BytesIO(row["labels"])))
