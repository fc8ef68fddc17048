"""What a reward model gives the gate: its scores beside the champion's, and its hard constraints."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from strop.labels import Labels, judged_pairs, labels_a_day
from strop.release import REWARD, Evidence, Supply, changed, estimate, gate
from strop.reward.measure import contest, metrics
from strop.reward.measure.probes import not_gamed
from strop.reward.model import RewardModel
from strop.reward.train.corpus import gather, texts_of
from strop.reward.train.folds import settled_leads
from strop.settings import Settings
from strop.store import Store

SHOWN_CHANGES = 12
LATEST = 200


def compare(
    store: Store, candidate: RewardModel, champion: RewardModel | None, scored: Labels, trained_on: Labels
) -> Evidence:
    """`scored` has each label's `fold`, and leads by the `candidate` and `incumbent`, which never saw it."""
    scored = scored.assign(judged=_judged(store, scored))
    name = f"version {champion.version}" if champion else None
    found = contest.weigh(scored, trained_on, name, gate.next_alpha(store, REWARD.name))
    counted = scored[scored["origin"].isin(found.notes["labels from"])].decided()
    own = trained_on[trained_on["origin"].isin(found.notes["labels from"])]
    rate = sum(rate for origin, rate in labels_a_day(store).items() if origin in found.notes["labels from"])
    return replace(
        found,
        constraints=(*found.constraints, not_gamed(store, candidate, counted[counted["fold"] == 0])),
        supply=supply(own, champion is not None, rate, store.settings),
        notes=found.notes | {"metrics": figures(counted)} | changes(counted),
    )


def supply(labels: Labels, contested: bool, per_day: float, settings: Settings) -> Supply:
    """How labels like these turn into evidence: against a champion, only if their question is new or held out."""
    latest = labels.nlargest(LATEST, "labelled_at")
    opening = labels.groupby("group_id")["labelled_at"].transform("min")[latest.index]
    counting = (latest["split"] == "test") | (latest["labelled_at"] == opening) | (not contested)
    share = len(latest[counting].decided()) / max(len(latest), 1)
    return Supply("labels", 1 / max(share, 0.1), per_day, len(labels), settings.gate.growth)


def changes(scored: Labels) -> dict[str, Any]:
    """How many labels one side gets right and the other does not, and some of each kind."""
    liking = np.sign(scored["target"] - 0.5)
    ours, theirs = (np.sign(scored[side]) * liking for side in ("candidate", "incumbent"))
    kinds = {True: scored[ours > theirs], False: scored[ours < theirs]}
    return {
        "changed": [
            {
                "first": str(row.first),
                "second": str(row.second),
                "target": row.target,
                "candidate_right": right,
            }
            for right, rows in kinds.items()
            for row in rows.head(SHOWN_CHANGES // 2).itertuples()
        ],
        changed.BETTER: len(kinds[True]),
        changed.WORSE: len(kinds[False]),
    }


def stored_leads(store: Store, model: RewardModel, labels: Labels) -> np.ndarray:
    """NaN where a text's features cannot be made."""
    if labels.empty:
        return np.empty(0)
    model.check_features()
    return settled_leads(model, gather(store, model.features, texts_of(store, labels)), labels)


def _judged(store: Store, scored: Labels) -> np.ndarray:
    """The judge's target for each pair of the one source that people have checked the most."""
    slots = ["first", "second"]
    verdicts = pd.DataFrame(judged_pairs(store), columns=[*slots, "target", "source"])
    checked = verdicts.merge(scored.loc[scored["origin"] != "judge", slots])["source"]
    if checked.empty:
        return np.full(len(scored), np.nan)
    verdicts = verdicts[verdicts["source"] == checked.mode()[0]]
    return scored[slots].merge(verdicts, how="left")["target"].to_numpy(dtype=float)


def figures(scored: Labels) -> dict[str, Any]:
    leads = scored["candidate"].to_numpy()
    found = metrics.figures(leads, scored, scored)
    if len(thumbs := scored.thumbs()):
        sides = {
            "thumbs_ranked": leads[scored.is_thumb],
            "thumbs_ranked_by_length": metrics.baselines(thumbs, thumbs)[1],
        }
        ranked = {
            name: estimate(contest.ranking(own, thumbs), thumbs["group_id"]) for name, own in sides.items()
        }
        found |= ranked
    return found
