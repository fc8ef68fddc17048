import numpy as np
import pytest
from scipy.special import ndtri

from benchmarks.agent.simulation import Simulated
from strop.behaviour.cases import Case, Validator
from strop.behaviour.scorer import example
from strop.release import comparison, sequential, slices
from strop.release.verdict import judge

ALPHA = 0.025


def suite(categories, each):
    names = [(f"c{c}", f"c{c}-{n}") for c in range(categories) for n in range(each)]
    return [Case(id=i, prompt=i, group=i, category=c, validator=Validator(tools="t")) for c, i in names]


def noisy(seed, new, old):
    """Plays each side at its chance of passing, which may depend on the case."""
    random = np.random.default_rng(seed)
    return lambda case: (float(random.random() < new(case)), float(random.random() < old))


def verdict(cases, play, **options):
    return judge(Simulated(play).run(list(map(example, cases)), ALPHA, 3, **options)[0], ALPHA)


def test_the_looks_together_err_as_often_as_one_test_and_leave_most_for_the_last():
    levels = np.array(sequential.levels(ALPHA, 12))
    walks = np.random.default_rng(0).normal(size=(200_000, 12)).cumsum(axis=1) / np.sqrt(np.arange(1, 13))

    assert (walks > -ndtri(levels)).any(axis=1).mean() == pytest.approx(ALPHA, abs=0.001)
    assert levels[-1] > ALPHA / 2


@pytest.mark.parametrize(("new", "outcome"), [(0.8, "better"), (0.2, "worse")])
def test_a_clear_difference_stops_early_with_an_interval_that_still_holds_the_truth(new, outcome):
    cases = suite(1, 100)
    verdicts = [verdict(cases, noisy(seed, lambda case: new, 0.5), patient=True) for seed in range(100)]

    assert {v.outcome for v in verdicts} == {outcome}
    assert np.mean([v.notes["runs"] for v in verdicts]) < 600 / 2
    assert np.mean([v.lead.low <= new - 0.5 <= v.lead.high for v in verdicts]) >= 0.95


def test_a_patch_that_does_nothing_rarely_passes_and_is_dropped_early():
    cases = suite(9, 10)
    verdicts = [verdict(cases, noisy(seed, lambda case: 0.5, 0.5)) for seed in range(300)]
    assert np.mean([v.outcome == "better" for v in verdicts]) <= 0.05
    assert np.mean([v.notes["runs"] for v in verdicts]) < 540 / 2


def test_a_good_patch_is_not_refused_or_reverted_because_one_of_nine_small_categories_dipped():
    cases, dipped, lost = suite(9, 5), 0, 0
    for seed in range(100):
        play = noisy(seed, lambda case: 0.85, 0.5)
        in_place, _ = Simulated(play).play([(example(case), 3) for case in cases])
        dipped += not slices.none_worse([pair.change for pair in in_place], strict=True).passed
        lost += verdict(cases, play).outcome != "better" or bool(comparison.regression(in_place))
    assert dipped > 20
    assert lost <= 2


def test_a_patch_that_breaks_one_category_is_refused_however_good_the_rest():
    found = verdict(suite(9, 5), lambda c: (0.0, 1.0) if c.category == "c4" else (1.0, 0.0))
    assert found.outcome == "worse"
    assert "c4 fell 100 points (n=15)" in found.reason


@pytest.mark.parametrize(("strict", "outcome"), [(False, "better"), (True, "worse")])
def test_only_the_strict_setting_refuses_a_drop_in_one_case(strict, outcome):
    def play(case):
        return float(case.id != "c0-0"), float(case.category == "c0")

    assert verdict(suite(9, 5), play, strict=strict).outcome == outcome


def test_variants_of_a_few_cases_are_too_little_evidence():
    cases = [case.model_copy(update={"group": case.category}) for case in suite(4, 25)]
    assert verdict(cases, lambda case: (1.0, 0.0)).outcome == "inconclusive"


def test_errors_are_left_out_and_too_many_leave_it_unsettled(caplog):
    found = verdict(suite(2, 40), lambda c: (1.0 if c.category == "c0" else None, 0.0))
    assert (found.outcome, found.candidate.mean) == ("inconclusive", 1.0)
    assert "few unscored" in found.reason
    assert "examples were set aside: " in caplog.text
