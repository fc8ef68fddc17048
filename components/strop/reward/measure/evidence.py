"""What a reward model gives the gate: its scores beside the champion's, and its hard constraints."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from strop.conversations import examples
from strop.labels import Labels, Snapshot
from strop.release import Constraint, Estimate, Evidence, difference, estimate
from strop.reward.features import Example
from strop.reward.measure import metrics
from strop.reward.measure.evaluation import label_leads
from strop.reward.model import RewardModel
from strop.reward.train import spoiling
from strop.reward.train.corpus import liked, texts_of
from strop.store import Store

PROBED_ORIGINALS = 60
PROBE_FLOOR = 0.9
# How far a first model may be behind length alone. A point of Brier score is worth about three of accuracy.
PAIR_MARGIN, THUMB_MARGIN = 0.03, 0.01
SHOWN_CHANGES = 12


def compare(
    store: Store, candidate: RewardModel, champion: RewardModel | None, snapshot: Snapshot, margin: float
) -> Evidence:
    test, training = snapshot.split("test").testable(), snapshot.split("train")
    groups = test["group_id"].to_numpy()
    leads = _leads(store, candidate, test)
    scores = metrics.correctness(leads, test)
    blind, length = (metrics.correctness(found, test) for found in metrics.baselines(test, training))
    constraints = [
        _not_gamed(probe_rates(candidate, examples(store, liked(test, PROBED_ORIGINALS)["first"]), store))
    ]
    notes: dict[str, object] = {"metrics": metrics.figures(leads, test, training), "snapshot": snapshot.hash}

    if champion is None:
        paired = test.is_pair
        against = (
            "chance" if paired.all() else "chance and the base rate" if paired.any() else "the base rate"
        )
        allowed = float(np.where(paired, PAIR_MARGIN, THUMB_MARGIN).mean())
        constraints.append(_not_behind_length(difference(scores, length, groups), allowed))
        return Evidence(scores, blind, groups, against, tuple(constraints), notes=notes)

    incumbent = metrics.correctness(_leads(store, champion, test), test)
    for name, rows in {"pairs": test.is_pair, "thumbs": test.is_thumb}.items():
        if rows.any() and not rows.all():
            lead = difference(scores[rows], incumbent[rows], groups[rows])
            constraints.append(Constraint(f"no worse on {name}", lead.high >= 0, lead.percent(signed=True)))
    changed = test[(scores != incumbent) & test.is_pair].head(SHOWN_CHANGES)
    notes["changed"] = [
        {
            "first": str(row.first),
            "second": str(row.second),
            "target": row.target,
            "candidate_right": bool(right),
        }
        for row, right in zip(
            changed.itertuples(), pd.Series(scores > incumbent, test.index)[changed.index], strict=True
        )
    ]
    validation = snapshot.split("validation")
    ours, theirs = (
        metrics.correctness(_leads(store, m, validation), validation) for m in (candidate, champion)
    )
    screened_out = bool(ours.mean() + margin <= theirs.mean())
    against = f"version {champion.version}"
    return Evidence(
        scores,
        incumbent,
        groups,
        against,
        tuple(constraints),
        screened_out=screened_out,
        margin=margin,
        notes=notes,
    )


def probe_rates(
    model: RewardModel, originals: Sequence[Example], cache: Store | None, only_evident: bool = True
) -> dict[str, list[bool]]:
    """For each kind of edit, whether the model prefers each original to its spoiled copy."""
    made = [
        (position, kind, edit)
        for position, kind, edit in spoiling.spoiled(originals, spoiling.PROBING)
        if not only_evident or spoiling.evident(originals[position], kind, edit)
    ]
    scores = model.score(
        [*originals, *((originals[position][0], edit) for position, _, edit in made)], cache
    ).values
    rates: dict[str, list[bool]] = {}
    for (position, kind, _), spoiled in zip(made, scores[len(originals) :], strict=True):
        rates.setdefault(kind, []).append(bool(scores[position] > spoiled))
    return rates


def _leads(store: Store, model: RewardModel, labels: Labels) -> np.ndarray:
    return label_leads(model, labels, texts_of(store, labels), store)


def _not_gamed(rates: dict[str, list[bool]]) -> Constraint:
    passed = all(estimate(wins).high >= PROBE_FLOOR for wins in rates.values())
    counts = ", ".join(f"{kind} {sum(wins)}/{len(wins)}" for kind, wins in rates.items())
    return Constraint(
        "prefers originals to spoiled copies", passed if rates else None, counts or "nothing to probe"
    )


def _not_behind_length(lead: Estimate, margin: float) -> Constraint:
    passed = True if lead.low > -margin else False if lead.high < -margin else None
    detail = f"the lead is {lead.percent(signed=True)} points, and its lower bound must be above -{100 * margin:.1f}"
    return Constraint(
        "not behind length alone",
        passed,
        detail + ("; more labels would narrow it" if passed is None else ""),
    )
