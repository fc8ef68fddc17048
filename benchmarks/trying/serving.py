"""Fourteen days of a trial, at 300 conversations and 15 thumbs a day. The monitor's own statistics decide."""

from dataclasses import dataclass

import numpy as np

from strop.release import arms
from strop.settings.monitor import MonitorSettings

DAYS, A_DAY, THUMBS_A_DAY = 14, 300, 15
BEFORE, DISAGREES = 0.7, 0.1
BUDGET = MonitorSettings().error_budget


@dataclass(frozen=True)
class Scenario:
    name: str
    gain: float = 0.0
    graded: bool = True
    biased: bool = False
    """The scorer's every mistake is in the predecessor's favour."""
    grumpy: bool = False
    """A bad answer is three times as likely to get a thumb as a good one."""
    share: float = arms.share(DAYS * THUMBS_A_DAY)


def trial(scenario: Scenario, seed: int, looks_a_day: int) -> tuple[float | None, arms.Weighed | None]:
    """The day of the rollback, if there was one, and the figures that the ledger would get."""
    random, count = np.random.default_rng(seed), DAYS * A_DAY
    old = random.random(count) < scenario.share
    luck, chance = random.random(count), np.where(old, BEFORE, BEFORE + scenario.gain)
    good = luck < chance
    if scenario.biased:
        graded = 1.0 * (luck < chance + np.where(old, DISAGREES, -DISAGREES))
    else:
        graded = 1.0 * (good ^ (random.random(count) < DISAGREES))
    graded = graded if scenario.graded else np.full(count, np.nan)
    urge = np.where(good | (not scenario.grumpy), 1, 3)
    rated = np.where(random.random(count) < THUMBS_A_DAY / A_DAY * urge / urge.mean(), good, np.nan)
    found = None
    for end in np.linspace(0, count, DAYS * looks_a_day + 1)[1:].astype(int):
        both = [arms.Arm(rated[:end][arm], graded[:end][arm]) for arm in (~old[:end], old[:end])]
        found = arms.weigh(both[0], both[1], BUDGET, final=end == count)
        if found and found.lead.high < 0:
            return end / A_DAY, found
    return None, found
