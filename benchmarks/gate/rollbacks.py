"""A month of hourly looks at a new champion."""

from dataclasses import dataclass

import numpy as np

from benchmarks.gate import worlds
from strop.release.monitor import evidence_against
from strop.settings.monitor import MonitorSettings

LOOKS = 720
THRESHOLD = 1 / MonitorSettings().error_budget


@dataclass(frozen=True)
class Scenario:
    name: str
    drop: float = 0
    per_hour: int = 5
    clustered: bool = False


def labels_until_rollback(scenario: Scenario, seed: int) -> tuple[int | None, int | None]:
    """By the monitor's test, and by the baseline: a one-sided z-test at 5% at every look."""
    rng = np.random.default_rng(seed)
    count = LOOKS * scenario.per_hour
    ends = np.arange(1, LOOKS + 1) * scenario.per_hour
    observations, entered, z = _pairs(scenario, rng, count)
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
    observations = np.column_stack([first, *means])[first.argsort()]
    gap = predecessor - champion
    return observations, np.sort(first), gap.cumsum() / np.sqrt(np.maximum(np.square(gap).cumsum(), 1))


def _first(counts: np.ndarray) -> int | None:
    return int(counts[0]) if counts.size else None
