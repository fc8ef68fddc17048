"""Which labels can count for or against a version: those that it did not learn from."""

import pandas as pd

from strop.labels import Labels, Snapshot, extract, learned_groups, stored_snapshot
from strop.release import MIN_GROUPS, REWARD, Version, assets
from strop.store import Store


def learned(store: Store, version: Version | None) -> set[int]:
    """The groups that a version trained or stopped on, with those of any model that it started from."""
    if version is None or "snapshot" not in version.details:
        return set()
    return learned_groups(store, version.details["snapshot"]) | inherited(store, version)


def snapshot_labels(store: Store, version: Version) -> pd.DataFrame:
    """The labels that there were when a version was made."""
    if "snapshot" not in version.details:
        return pd.DataFrame(columns=["first", "second"])
    return stored_snapshot(store, version.details["snapshot"]).labels


def inherited(store: Store, version: Version) -> set[int]:
    if not (parent := version.details.get("parent")):
        return set()
    store = store.changed(goal=parent["goal"])
    return learned(store, assets.version(store, REWARD.name, parent["version"]))


def unseen_by(store: Store, champion: Version | None, labels: Labels) -> Labels:
    """The labels that can test, and people's ties, of those that the champion did not learn from.

    Online learning may have shown that taste changed. Labels from before then no longer test, unless their
    agent has been too quiet since to have newer ones.
    """
    labels = labels[labels["evidence"] & ~(labels.is_tie & (labels["origin"] != "people"))]
    if champion and (since := champion.details.get("taste_since")):
        newer = labels["labelled_at"] >= pd.Timestamp(since)
        labels = labels[newer | (newer.groupby(labels["agent"]).transform("sum") < MIN_GROUPS)]
    return labels[~labels["group_id"].isin(learned(store, champion))]


def served_labels(store: Store, snapshot: Snapshot) -> Labels:
    """A snapshot's labels and, if it is of one agent, the other agents' too. A champion serves them all."""
    labels = snapshot.labels
    if labels["agent"].nunique() > 1:
        return labels
    every = extract(store.changed(extract={"agent": None}))
    others = every[~every["agent"].isin(labels["agent"]) & (every["first"] != every["second"])]
    return pd.concat([labels, others], ignore_index=True)
