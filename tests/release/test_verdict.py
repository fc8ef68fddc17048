import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop.release.forecast import Supply
from strop.release.slices import Change, none_worse
from strop.release.statistics import corrected, estimate, wealth
from strop.release.verdict import Constraint, Evidence, allowance, judge, judge_attempt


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
    assert (verdict.outcome, verdict.more_needed) == ("inconclusive", 170)


def test_a_few_unanimous_examples_need_only_a_few_more():
    def verdict(count, alpha):
        return judge(Evidence([1] * count, [0] * count, range(count)), alpha, later=[0.05 / 6])

    assert verdict(4, 0.025).more_needed == 6
    assert [verdict(count, 0.05 / 6).outcome for count in (9, 10)] == ["inconclusive", "better"]


def test_no_gain_is_not_blamed_on_too_few_examples():
    verdict = judge(Evidence([1, 0] * 50, [0, 1] * 50, range(100)))
    assert (verdict.more_needed, verdict.advice) == (None, "It shows no gain over the champion so far.")


def test_advice_names_what_blocks_and_speaks_in_the_users_units():
    blocked = Constraint("not behind length", None, "it is close", more_needed=60)
    evidence = Evidence([1] * 50, [0] * 50, range(50), constraints=(blocked,), supply=Supply("labels", 2, 15))
    assert judge(evidence).advice == (
        "“not behind length” is unsettled: it is close; "
        "about 120 more labels (8 days at 15 a day) should settle it."
    )


@pytest.mark.parametrize(("agreement", "narrower"), [(0.9, 0.8), (0.5, 1.01)])
def test_people_correct_a_biased_judge_and_a_useless_one_costs_nothing(agreement, narrower):
    rng, found, alone = np.random.default_rng(0), [], []
    for _ in range(400):
        truth = (rng.random(1000) < 0.6).astype(float)
        judge_says = np.where(rng.random(1000) < 2 * agreement - 1, truth, rng.random(1000) < 0.9)
        found.append(corrected(np.where(np.arange(1000) < 80, truth, np.nan), judge_says))
        alone.append(estimate(truth[:80]))
    assert np.mean([e.low <= 0.6 <= e.high for e in found]) >= 0.93
    assert np.mean([e.reach for e in found]) < narrower * np.mean([e.reach for e in alone])


def test_a_few_large_losses_outweigh_many_tiny_wins_in_a_slice():
    gaps = [0.01] * 80 + [-0.8] * 20
    assert not none_worse([Change(gap, n, "poet") for n, gap in enumerate(gaps)]).passed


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


def test_a_forecast_allows_for_learning_and_for_the_schedules_own_attempts():
    def needed(wins, **supply):
        scores = [1] * wins + [0] * (100 - wins)
        evidence = Evidence(scores, [0.5] * 100, range(100), supply=Supply("labels", **supply))
        return judge_attempt(evidence, 0.05, 1).more_needed

    assert needed(55, learned_from=100) < needed(55, learned_from=100, growth=0.25) < needed(55)
    assert needed(60, learned_from=100) < needed(60, learned_from=100, growth=0.25) == 50
