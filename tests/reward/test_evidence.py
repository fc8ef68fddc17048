"""What may count as evidence for a reward model, and who may not be left worse off."""

import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.gate.homes import table
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels import extract, validate
from strop.release import assets, gate, judge, ledger
from strop.reward.measure import contest
from strop.reward.train import folds
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt, train_champion


@pytest.fixture
def quick(store):
    return store.changed(**QUICK)


def voted(count, start, preferred="a", agent="", **fields):
    return [
        replace(record, prompt=replace(record.prompt, agent=agent), preferred=preferred, **fields)
        for record in toy_records(count, start)
    ]


def test_every_label_is_scored_once_by_a_learner_that_never_met_its_group(store):
    save(store, toy_records(200))
    labels, seen = extract(store), []

    def learn(training, validation, held_out):
        assert not {*training["group_id"], *validation["group_id"]} & set(held_out["group_id"])
        assert not set(training["group_id"]) & set(validation["group_id"])
        seen.append(len(training) + len(validation) + len(held_out))
        return np.ones(len(held_out))

    assert folds.held_out_leads(labels, labels, learn).sum() == 200
    assert seen == [200] * 5


def test_a_first_model_is_tested_on_every_label_and_a_later_one_on_those_that_the_champion_never_saw(quick):
    save(quick, toy_records(200))
    first = train_attempt(quick)
    assert first.verdict.lead.n == 200
    ledger.approve(quick, first.proposal)
    held_out = (extract(quick)["split"] == "test").sum()
    again = [Record(r.prompt, (r.outputs[0], Output("WHO CARES.")), "a") for r in toy_records(200)]
    save(quick, again + toy_records(50, start=200))
    assert train_attempt(quick).verdict.lead.n == 2 * held_out + 50


def test_the_champions_own_files_spend_nothing(quick):
    train_champion(quick)
    assert train_attempt(quick).proposal is None
    assert gate.next_alpha(quick, "reward") == 0.025


def test_a_model_of_one_agent_is_tested_on_the_others_too(quick):
    save(quick, voted(200, 1000, agent="support"))
    train_champion(quick)
    save(quick, voted(600, 2000, "b", agent="poet"))
    attempt = train_attempt(quick.changed(extract={"agent": "poet"}))
    assert (attempt.verdict.outcome, attempt.verdict.lead.low > 0) == ("worse", True)
    assert "agent support fell" in attempt.verdict.advice
    assert assets.champions(quick) == {"reward": 1}


def test_one_busy_rater_cannot_outvote_a_crowd_and_an_owner_may_label_alone(quick):
    # Mixed, so that no model can tell the owner's prompts from the crowd's and please both.
    records = random.Random(0).sample(toy_records(700, start=1000), 700)
    owner = [replace(record, preferred="b", rater="owner") for record in records[:500]]
    crowd = [replace(record, rater=f"rater {n // 2}") for n, record in enumerate(records[500:])]
    save(quick, owner + crowd)
    assert "the raters besides the busiest fell" in train_attempt(quick).verdict.advice
    alone = quick.changed(goal="alone")
    save(alone, owner)
    assert train_attempt(alone).verdict.outcome == "better"


def test_a_few_labels_from_people_never_stop_a_run_on_a_judges_and_enough_of_them_verify_it(quick):
    save(quick, voted(400, 0, origin="judge") + toy_records(10, start=400))
    assert validate(extract(quick), quick.settings.validation).problem is None
    verdict = train_attempt(quick).verdict
    assert (verdict.outcome, verdict.verified, verdict.lead.n) == ("better", False, 400)
    save(quick, toy_records(80))
    verdict = train_attempt(quick).verdict
    assert (verdict.outcome, verdict.verified, verdict.lead.n) == ("better", True, 90)


def test_a_judges_gain_does_not_stand_once_people_have_shown_that_it_is_none(quick):
    rng = random.Random(0)
    save(quick, voted(600, 0, origin="judge"))
    save(quick, [replace(record, preferred=rng.choice("ab")) for record in toy_records(200)])
    assert train_attempt(quick).proposal is None


def test_knowing_how_often_people_say_yes_earns_nothing(quick):
    rng = random.Random(0)
    thumbs = [
        Record(
            Prompt(prompt, agent=agent),
            (Output(good if agent == "kind" else bad, thumb=rng.random() < rate),),
        )
        for agent, rate, start in [("kind", 0.9, 0), ("harsh", 0.1, 150)]
        for prompt, good, bad in map(toy_example, range(start, start + 150))
    ]
    save(quick, thumbs)
    assert train_attempt(quick).proposal is None


def test_a_flood_of_a_judges_wrong_labels_takes_nothing_from_peoples(quick):
    records = random.Random(0).sample(toy_records(550, start=1000), 550)
    save(quick, records[:150] + [replace(r, preferred="b", origin="judge") for r in records[150:]])
    verdict = train_attempt(quick).verdict
    assert (verdict.outcome, verdict.verified, verdict.lead.n) == ("better", True, 150)
    assert (verdict.candidate.mean > 0.95, verdict.alpha) == (True, pytest.approx(0.02))


def test_a_flood_of_a_scorers_random_labels_does_not_hide_a_gain_on_peoples():
    rng, people = np.random.default_rng(0), np.arange(5000) < 100
    origins = np.where(people, "people", "checks")
    labels = table(rng, rng.random(5000) < np.where(people, 0.75, 0.5), second=1, origin=origins)
    scored = labels.assign(fold=0, candidate=1.0, incumbent=0.0, judged=np.nan)
    verdict = judge(contest.weigh(scored, labels, "version 1", 0.025))
    assert (verdict.outcome, verdict.lead.n) == ("better", 100)


def test_a_judge_that_takes_sides_where_people_see_a_tie_earns_a_model_nothing():
    rng, count = np.random.default_rng(0), 3000
    close, right, seen = rng.random(count) < 0.5, rng.random(count) < 0.5, np.arange(count) < 400
    judged = np.where(close, 1, right)
    labels = table(
        rng,
        np.where(seen & close, 0.5, judged),
        second=1,
        origin=np.where(seen, "people", "judge"),
    )
    scored = labels.assign(fold=0, candidate=1.0, incumbent=0.0, judged=judged.astype(float))
    found = contest.weigh(scored, labels, "version 1", 0.025)
    assert (found.verified, found.lead(0.025).low < 0 < found.lead(0.025).high < 0.1) == (True, True)


def test_an_outvoted_crowd_that_only_looks_worse_off_is_heard_first():
    raters = ["owner"] * 300 + [f"caller {n}" for n in range(20)]
    labels = table(np.random.default_rng(0), np.ones(320), second=1, rater=raters)
    for agreeing, outcome in [(7, "inconclusive"), (13, "better")]:
        leads = np.where(np.arange(320) < 300 + agreeing, 1.0, -1.0)
        scored = labels.assign(fold=0, candidate=leads, incumbent=0.0, judged=np.nan)
        verdict = judge(contest.weigh(scored, labels, "version 1", 0.025))
        assert (verdict.outcome, "besides the busiest" in verdict.advice) == (outcome, outcome != "better")
