"""A few of the benchmark's simulated quarters, so that its code and the gate's stay in step."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gate import homes, quarters, taste


def promotions(world, count=5):
    return sum(quarters.quarter(world, np.random.default_rng(seed))["promoted"] for seed in range(count))


@pytest.mark.parametrize("world", [homes.shuffled, homes.equal, homes.dominant_rater, homes.narrow_agent])
def test_a_quarter_of_nightly_and_hourly_runs_promotes_nothing_that_is_no_better(world):
    assert promotions(world) == 0


def test_the_same_simulation_finds_a_model_that_is_better():
    assert promotions(lambda rng: replace(home := homes.equal(rng), champion=home.features[:, 1])) == 5


def test_online_learning_notices_a_change_of_taste_before_retraining_on_the_test_split_does():
    online, nightly = np.median([taste.days(90, np.random.default_rng(seed)) for seed in range(3)], axis=0)
    assert 0 < online < nightly
