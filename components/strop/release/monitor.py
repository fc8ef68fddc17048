"""Compare each champion with its predecessor on what arrived since, and roll back one that is worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from strop.release import decisions
from strop.release.assets import Kind
from strop.release.statistics import Estimate, estimate, wealth
from strop.store import Store, key, lock


@dataclass(frozen=True)
class Promotion:
    id: int
    at: datetime
    asset: str
    kind: Kind
    champion: int
    predecessor: int | None


class Observation(NamedTuple):
    """One group's scores from 0 to 1: both versions', or that of the one drawn to serve it."""

    group_key: int
    champion: float | None
    predecessor: float | None
    share: float | None = None
    """When one was drawn, the chance of the predecessor. It is at most a half."""


@dataclass(frozen=True)
class Look:
    goal: str
    asset: str
    version: int
    champion: Estimate | None
    predecessor: Estimate | None
    evidence: float
    """Against the champion. It starts at 1."""
    threshold: float
    worse: bool
    rolled_back: bool


def promotions(store: Store) -> list[Promotion]:
    """The promotion that made each of the goal's champions."""
    sql = """select distinct on (name) ledger.id, at, name as asset, kind, champion, other as predecessor
             from assets join ledger on asset_id = assets.id and version = champion
             where goal_id = %s and event = 'promotion' order by name, ledger.id desc"""
    return [Promotion(**row) for row in store.query(sql, [store.goal_id])]


def observed(store: Store, promotion: Promotion) -> list[Observation]:
    sql = "select group_key, champion, predecessor, share from observations where promotion = %s order by id"
    return [Observation(**row) for row in store.query(sql, [promotion.id])]


def trial_observations(store: Store, promotion: Promotion) -> list[Observation]:
    """For a policy or a text: feedback on conversations that were drawn between the two versions."""
    sql = """select conversation, arm, share, avg(outcome) as outcome from trial_outcomes
             where promotion = %s group by conversation, arm, share order by min(given_at), conversation"""
    return [
        Observation(
            key(row["conversation"]),
            row["outcome"] if row["arm"] == "champion" else None,
            row["outcome"] if row["arm"] == "predecessor" else None,
            row["share"],
        )
        for row in store.query(sql, [promotion.id])
    ]


def look(store: Store, promotion: Promotion, observations: Sequence[Observation]) -> Look:
    """Enter the groups that are new, weigh all that were entered, and act on the result."""
    entered = {found.group_key for found in observed(store, promotion)}
    with store.transaction() as connection, connection.cursor() as cursor:
        lock(connection, f"observations {promotion.id}")
        cursor.executemany(
            """insert into observations (promotion, group_key, champion, predecessor, share)
               values (%s, %s, %s, %s, %s) on conflict do nothing""",
            [(promotion.id, *found) for found in observations if found.group_key not in entered],
        )
    seen, settings = observed(store, promotion), store.settings.monitor
    evidence, threshold = evidence_against(seen)[-1], 1 / settings.error_budget
    champion = _mean([found.champion for found in seen])
    predecessor = _mean([found.predecessor for found in seen])
    worse = bool(champion and predecessor and evidence >= threshold)
    if champion and predecessor and worse and settings.roll_back:
        reason = (
            f"it scored {champion.percent()} on {champion.n} groups since its promotion, and its "
            f"predecessor {predecessor.percent()} on {predecessor.n}"
        )
        decisions.rollback(store, promotion.asset, "monitor", reason, expected=promotion.champion)
    return Look(
        goal=store.settings.goal,
        asset=promotion.asset,
        version=promotion.champion,
        champion=champion,
        predecessor=predecessor,
        evidence=float(evidence),
        threshold=threshold,
        worse=worse,
        rolled_back=worse and settings.roll_back,
    )


def evidence_against(observations: Sequence[Observation]) -> np.ndarray:
    """The evidence that the champion is worse, before any observation and after each.

    A group that only one version served is weighted by the inverse of its chance, so that the weighted
    scores have the two versions' true gap as their mean. It is measured from the average of the groups
    before it, which removes most of the noise, and the bias from one version drawing more feedback.
    """
    _, champion, predecessor, share = np.array(observations, dtype=float).reshape(-1, 4).T
    outcome = np.nan_to_num(champion) + np.nan_to_num(predecessor) * np.isnan(champion)
    usual = (0.5 + outcome.cumsum() - outcome) / np.arange(1, len(outcome) + 1)
    surprise = (outcome - usual) / np.maximum(usual, 1 - usual)
    drawn = np.where(np.isnan(champion), surprise, -surprise * share / (1 - share))
    return np.concatenate([[1.0], wealth(np.where(np.isnan(share), predecessor - champion, drawn))])


def _mean(scores: list[float | None]) -> Estimate | None:
    known = [score for score in scores if score is not None]
    return estimate(known) if known else None
