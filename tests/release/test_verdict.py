import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop.release.statistics import estimate, wealth
from strop.release.verdict import Constraint, Evidence, allowance, judge


@pytest.mark.parametrize(("groups", "repeats"), [(15, 1), (300, 1), (40, 8)])
def test_equally_good_noisy_versions_are_promoted_at_most_five_times_in_a_hundred(groups, repeats):
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(1000):
        first, second = (np.repeat(rng.random(groups) < 0.7, repeats) for _ in range(2))
        outcomes.append(judge(Evidence(first, second, np.repeat(range(groups), repeats))).outcome)
    assert outcomes.count("better") <= 50


def test_a_small_lead_is_inconclusive_and_says_how_much_more_would_settle_it():
    verdict = judge(Evidence([1] * 55 + [0] * 45, [0] * 55 + [1] * 45, range(100)))
    assert (verdict.outcome, verdict.more_needed) == ("inconclusive", 730)


def test_one_group_is_never_enough_however_many_rows_it_has():
    assert judge(Evidence([1] * 500, [0] * 500, [7] * 500)).outcome == "inconclusive"


@pytest.mark.parametrize(("passed", "outcome"), [(True, "better"), (None, "inconclusive"), (False, "worse")])
def test_a_constraint_overrules_a_clear_gain(passed, outcome):
    evidence = Evidence([1] * 50, [0] * 50, range(50), constraints=(Constraint("size", passed, ""),))
    assert judge(evidence).outcome == outcome


def test_a_unanimous_sample_still_has_an_interval():
    assert estimate([1] * 10).low == pytest.approx(0.68, abs=0.01)


def test_all_attempts_together_stay_within_the_budget():
    assert sum(allowance(0.05, attempt) for attempt in range(1, 10_000)) < 0.05


def test_looking_after_every_example_rarely_finds_a_gain_that_is_not_there():
    rng = np.random.default_rng(0)
    assert sum(wealth(rng.choice([-1, 0, 1], 500)).max() >= 20 for _ in range(400)) <= 20
    assert wealth(rng.choice([-1, 1, 1], 500)).max() >= 20


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.integers(0, 30)), min_size=1, max_size=80))
def test_swapping_the_two_versions_mirrors_the_verdict(rows):
    first, second, groups = zip(*rows, strict=True)
    mirrored = {"better": "worse", "worse": "better", "inconclusive": "inconclusive"}
    assert (
        judge(Evidence(second, first, groups)).outcome
        == mirrored[judge(Evidence(first, second, groups)).outcome]
    )
