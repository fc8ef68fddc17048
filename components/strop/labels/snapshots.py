"""A snapshot: the validated labels that a run used, by id, under a hash."""

import hashlib
import io
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strop.labels.table import Labels
from strop.store import Store

CONTENT = ["first", "second", "target", "weight", "evidence", "split", "group_id", "origin", "agent", "rater"]


@dataclass(frozen=True)
class Snapshot:
    hash: str
    labels: Labels

    def split(self, name: str) -> Labels:
        return self.labels[self.labels["split"] == name]

    def shuffled(self) -> "Snapshot":
        """With random targets, to train a control on."""
        targets = np.random.default_rng(0).permutation(self.labels["target"])
        return replace(self, labels=self.labels.assign(target=targets))


def take_snapshot(store: Store, labels: Labels) -> Snapshot:
    """Store the labels, unless the same ones are already stored."""
    content = labels[CONTENT].round(9)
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
    labels = Labels(pd.read_parquet(io.BytesIO(row["labels"])))
    return Snapshot(digest, labels if "agent" in labels else labels.assign(agent="", rater=""))


def learned_groups(store: Store, digest: str) -> set[int]:
    """The groups of a snapshot's training and validation labels, both as they were and as they are now."""
    labels = stored_snapshot(store, digest).labels
    labels = labels[labels["split"] != "test"]
    sql = """select distinct group_id from unnest(%b::bigint[]) output_id
             join outputs on outputs.id = output_id join prompts on prompts.id = prompt_id"""
    now = store.query(sql, [labels["first"].unique().tolist()])
    return {*labels["group_id"].tolist(), *(row["group_id"] for row in now)}
