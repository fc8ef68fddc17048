"""A month of hourly looks at a new champion."""

from dataclasses import dataclass

import numpy as np

from benchmarks.gate import worlds
from strop.release.monitor import evidence_against
from strop.settings.monitor import MonitorSettings

LOOKS = 720
THRESHOLD = 1 / MonitorSettings().error_budget
SHARE = 0.1


@dataclass(frozen=True)
class Scenario:
    name: str
    drop: float = 0
    per_hour: int = 5
    clustered: bool = False
    served: bool = False
    """Thumbs on conversations that one version served, in place of pairs that both score."""
    predecessor_feedback: float = 1
    """How much likelier a conversation of the predecessor's is to get a thumb."""


def labels_until_rollback(scenario: Scenario, seed: int) -> tuple[int | None, int | None]:
    """By the monitor's test, and by the baseline: a one-sided z-test at 5% at every look."""
    rng = np.random.default_rng(seed)
    count = LOOKS * scenario.per_hour
    ends = np.arange(1, LOOKS + 1) * scenario.per_hour
    observations, entered, z = (_thumbs if scenario.served else _pairs)(scenario, rng, count)
    evidence = evidence_against(observations.tolist())[np.searchsorted(entered, ends)]
    return _first(ends[evidence >= THRESHOLD]), _first(ends[(z[ends - 1] > 1.645) & (ends >= 30)])


def _pairs(scenario: Scenario, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
    """A group's labels may arrive over many hours. As in the monitor, only those of its first hour count."""
    world = worlds.pairs(rng, count, scenario.clustered)
    order = (np.arange(count) + rng.exponential(20, count)).argsort()
    groups, champion, predecessor = (
        world.groups[order],
        world.rival(rng, -scenario.drop)[order],
        world.champion[order],
    )
    hours = np.arange(count) // scenario.per_hour
    _, first = np.unique(groups, return_index=True)
    counted = hours == hours[first][groups]
    means = [
        np.bincount(groups, scores * counted) / np.bincount(groups, counted)
        for scores in (champion, predecessor)
    ]
    observations = np.column_stack([first, *means, np.full(len(first), np.nan)])[first.argsort()]
    gap = predecessor - champion
    return observations, np.sort(first), gap.cumsum() / np.sqrt(np.maximum(np.square(gap).cumsum(), 1))


def _thumbs(scenario: Scenario, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
    odds = SHARE * scenario.predecessor_feedback / (1 - SHARE)
    old = rng.random(count) < odds / (1 + odds)
    thumbs = (rng.random(count) < np.where(old, worlds.ACCURACY, worlds.ACCURACY - scenario.drop)).astype(
        float
    )
    index = np.arange(count)
    observations = np.column_stack(
        [index, np.where(old, np.nan, thumbs), np.where(old, thumbs, np.nan), np.full(count, SHARE)]
    )
    old_count, new_count = np.maximum(old.cumsum(), 1), np.maximum((~old).cumsum(), 1)
    gap = (thumbs * old).cumsum() / old_count - (thumbs * ~old).cumsum() / new_count
    pooled = (thumbs.cumsum() + 1) / (index + 3)
    return observations, index, gap / np.sqrt(pooled * (1 - pooled) * (1 / old_count + 1 / new_count))


def _first(counts: np.ndarray) -> int | None:
    return int(counts[0]) if counts.size else None
