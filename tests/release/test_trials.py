"""Did it help? Trials on stored traffic, and their error rates in simulation."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.trying import serving, stopping
from strop.conversations import Assignment, Conversation, Opinion, Response, save_conversations
from strop.monitoring import check_goal
from strop.release import arms, assets, ledger, trials
from strop.release.assets import Asset
from tests.release.versions import CLEAR_GAIN, promote, propose

PROMPT = Asset("system", "text")


@pytest.fixture
def graded(store):
    Path("scorer.py").write_text("def grade(messages, output):\n    return output == 'Good.'\n")
    return store.changed(scorer={"by": "scorer.py:grade"})


def serve(store, new, old, count=200, rated=0.5, truthful=True):
    """`new` and `old` are how often each arm answers well. People who are not `truthful` vote at random."""
    promotion, chance, served = ledger.history(store)[-1].id, random.Random(0), []
    for n in range(count):
        arm, good = ("champion", chance.random() < new) if n % 2 else ("predecessor", chance.random() < old)
        turn = Assignment(str(n), {}, {"system": {"promotion": promotion, "share": 0.5, "arm": arm}})
        liked = good if truthful else chance.random() < 0.5
        thumbs = (Opinion("rating", float(liked)),) * (chance.random() < rated)
        said = [("user", f"Question {n}?"), ("assistant", "Good." if good else "Bad.")]
        messages = tuple({"role": role, "content": text} for role, text in said)
        served.append(Conversation(messages, (Response(1, f"r{n}", feedback=thumbs, turn=turn),), str(n)))
    save_conversations(store, served, source="served")


def over(store):
    return store.changed(serve={"trial_days": 0})


def test_a_worse_prompt_is_rolled_back_with_its_lead_in_the_ledger(graded):
    promote(graded, PROMPT, {"text": b"Be rude."})
    serve(graded, new=0.4, old=0.8)

    (look,) = check_goal(graded).looks

    entry = ledger.history(graded)[-1]
    assert (look.rolled_back, look.trial.found.basis, assets.champions(graded)) == (True, "both", {})
    assert (entry.event, entry.actor) == ("rollback", "monitor")
    assert f"a lead of {look.trial.found.lead.percent(signed=True)} points" in entry.reason


def test_a_trials_end_is_recorded_once_and_shown_by_status(graded, strop):
    promote(graded, PROMPT, {"text": b"Be kind."})
    assert "is on trial until" in strop("status").out
    serve(graded, new=0.9, old=0.6)
    assert "is helping" in check_goal(graded).looks[0].trial.sentence()

    for _ in range(2):
        (look,) = check_goal(over(graded)).looks

    lead = look.trial.found.lead
    assert 0 < lead.low < 0.3 < lead.high
    assert [entry.event for entry in ledger.history(graded)][-2:] == ["promotion", "trial"]
    assert lead.percent(signed=True) in ledger.history(graded)[-1].reason
    assert look.trial.sentence() in strop("status").out
    assert strop("status", "--json").json["trials"][0]["found"]["lead"]["mean"] == lead.mean


def test_people_overrule_a_scorer_that_sees_a_drop_which_they_do_not(graded):
    promote(graded, PROMPT, {"text": b"Be kind."})
    serve(graded, new=0.4, old=0.8, truthful=False)

    (look,) = check_goal(over(graded)).looks

    assert (look.trial.finding(), assets.champions(graded)) == ("made no clear difference", {"system": 1})


@pytest.mark.parametrize(
    ("chosen_by", "finding"), [([], "helped"), (["scorer.py:grade"], "seems to have helped")]
)
def test_with_no_feedback_only_a_scorer_that_did_not_choose_it_verifies_a_gain(graded, chosen_by, finding):
    evidence = replace(CLEAR_GAIN, notes={"selected by": chosen_by})
    ledger.approve(graded, propose(graded, PROMPT, {"text": b"Be kind."}, evidence=evidence).proposal)
    serve(graded, new=0.9, old=0.6, rated=0)

    assert check_goal(over(graded)).looks[0].trial.finding() == finding


def test_a_broken_scorer_leaves_the_trial_to_peoples_feedback(graded):
    promote(graded, PROMPT, {"text": b"Be rude."})
    serve(graded, new=0.2, old=0.9)
    Path("scorer.py").unlink()

    report = check_goal(graded)

    assert (report.looks[0].trial.found.basis, report.looks[0].rolled_back) == ("people", True)
    assert "scorer.py" in " ".join(report.warnings)


def test_the_share_falls_as_feedback_grows_and_stays_fixed_for_a_trial(store):
    assert [arms.share(rated) for rated in (0, 210, 1000, 10_000)] == [0.5, 0.5, 0.2, 0.1]
    promote(store, PROMPT, {"text": b"Be kind."})
    serve(store, new=0.7, old=0.7, count=80, rated=1)
    promote(store, PROMPT, {"text": b"Be kinder."})
    entry = ledger.history(store)[-1]

    assert trials.share(store.changed(serve={"trial_days": 175}), entry.id, entry.at) == 0.2
    assert trials.share(store, entry.id, entry.at) == 0.2


def test_at_fifteen_thumbs_a_day_a_drop_of_fifteen_points_is_caught_and_an_equal_prompt_stays():
    def rolled_back(gain, count):
        return np.mean([bool(serving.trial(serving.Scenario("", gain), seed, 1)[0]) for seed in range(count)])

    assert rolled_back(-0.15, 60) >= 0.8
    assert rolled_back(0, 120) <= 0.05


def test_a_try_stops_early_on_a_clear_difference_and_rarely_passes_an_equal_change():
    clear, equal = stopping.measure(0.2, 30), stopping.measure(0, 100)

    assert (all(clear["try"]), np.mean(clear["calls"]) < 0.5) == (True, True)
    assert np.mean(equal["try"]) <= 0.05
