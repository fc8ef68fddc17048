"""Compare each champion with its predecessor on what arrived since, and roll back one that is worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from strop.release import arms, decisions
from strop.release.assets import Kind
from strop.release.statistics import Estimate, estimate, wealth
from strop.release.trials import Trial
from strop.store import Store, lock


@dataclass(frozen=True)
class Promotion:
    id: int
    at: datetime
    asset: str
    kind: Kind
    champion: int
    predecessor: int | None


class Observation(NamedTuple):
    """Two reward models' scores on one group of labels, from 0 to 1."""

    group_key: int
    champion: float
    predecessor: float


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
    trial: Trial | None = None
    """For a policy or a text."""


def promotions(store: Store) -> list[Promotion]:
    """The promotion that made each of the goal's champions."""
    sql = """select distinct on (name) ledger.id, at, name as asset, kind, champion, other as predecessor
             from assets join ledger on asset_id = assets.id and version = champion
             where goal_id = %s and event = 'promotion' order by name, ledger.id desc"""
    return [Promotion(**row) for row in store.query(sql, [store.goal_id])]


def observed(store: Store, promotion: Promotion) -> list[Observation]:
    sql = "select group_key, champion, predecessor from observations where promotion = %s order by id"
    return [Observation(**row) for row in store.query(sql, [promotion.id])]


def look(store: Store, promotion: Promotion, observations: Sequence[Observation]) -> Look:
    """Enter the groups that are new, weigh all that were entered, and act on the result."""
    entered = {found.group_key for found in observed(store, promotion)}
    with store.transaction() as connection, connection.cursor() as cursor:
        lock(connection, f"observations {promotion.id}")
        cursor.executemany(
            """insert into observations (promotion, group_key, champion, predecessor)
               values (%s, %s, %s, %s) on conflict do nothing""",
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


def look_of(store: Store, trial: Trial) -> Look:
    found = trial.found
    return Look(
        goal=store.settings.goal,
        asset=trial.asset,
        version=trial.version,
        champion=found.champion if found else None,
        predecessor=found.predecessor if found else None,
        evidence=found.evidence if found else 1.0,
        threshold=arms.threshold(store.settings.monitor.error_budget),
        worse=trial.worse,
        rolled_back=trial.rolled_back,
        trial=trial,
    )


def evidence_against(observations: Sequence[Observation]) -> np.ndarray:
    """The evidence that the champion is worse, before any observation and after each."""
    _, champion, predecessor = np.array(observations, dtype=float).reshape(-1, 3).T
    return np.concatenate([[1.0], wealth(predecessor - champion)])


def _mean(scores: list[float]) -> Estimate | None:
    return estimate(scores) if scores else None
