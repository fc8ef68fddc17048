import random
from dataclasses import replace

import numpy as np
import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.release import assets, gate, ledger, tracking
from strop.release.statistics import wealth_since_change
from strop.reward import stored_model
from strop.reward.online.learning import look
from strop_flows.online import online_flow
from strop_flows.orchestration import orchestrated
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt, train_champion


def changed_taste(count, start, **fields):
    """People now want the careful answer to end with a question."""
    return [
        Record(Prompt(prompt), (Output(good + " Shall I go on?"), Output(good)), "a", **fields)
        for prompt, good, _ in map(toy_example, range(start, start + count))
    ]


def test_a_change_of_taste_opens_one_proposal_that_waits_for_approval(store):
    assert "no reward model" in look(store).note
    train_champion(store)
    assert (look(store).new_labels, gate.next_alpha(store, "reward")) == (0, 0.025)
    looks = []
    while len(looks) < 8 and not (looks and looks[-1].attempt):
        save(store, changed_taste(10, 1000 + 10 * len(looks)))
        looks.append(look(store))
    *before, last = looks
    assert last.attempt, last.note
    assert before and [found.new_labels for found in looks] == [10] * len(looks)
    assert look(store).attempt is None
    assert (assets.champions(store), len(ledger.pending(store))) == ({"reward": 1}, 1)
    assert gate.next_alpha(store, "reward") == pytest.approx(0.05 / 6)

    prompt, good, bad = toy_example(9999)
    examples = [(prompt, output) for output in (good + " Shall I go on?", good, bad)]
    old, new = (stored_model(store, number).score(examples).values for number in (1, last.attempt.version))
    assert old[0] < old[1] and new[0] > new[1] > new[2]
    (test,) = store.query("select run_id from running_tests")
    curve = tracking.connect(store).get_metric_history(test["run_id"], "online_evidence")
    assert sorted((point.step, point.value) for point in curve) == [
        (10 * n, pytest.approx(found.evidence)) for n, found in enumerate(looks, 1)
    ]

    ledger.approve(store, last.attempt.proposal)
    assert train_attempt(store.changed(**QUICK)).proposal is None, (
        "old labels must not bring the old taste back"
    )


def test_random_labels_and_a_sorted_file_of_thumbs_open_nothing(store):
    train_champion(store)
    rng = random.Random(0)
    save(store, [replace(record, preferred=rng.choice("ab")) for record in toy_records(300, start=1000)])
    assert (look(store).attempt, store.query("select count(*) from online_scores")) == (
        None,
        [{"count": 300}],
    )
    for start, liked in [(2000, False), (2200, True)]:
        examples = map(toy_example, range(start, start + 200))
        save(store, [Record(Prompt(p), (Output(rng.choice(both), thumb=liked),)) for p, *both in examples])
        assert look(store).attempt is None


def test_a_challenger_earns_nothing_by_learning_which_agent_is_liked(store):
    train_champion(store)
    rng = random.Random(0)
    thumbs = [
        Record(Prompt(prompt, agent=agent), (Output(good + ending, thumb=rng.random() < rate),))
        for agent, ending, rate, start in [("kind", " Shall I go on?", 0.9, 1000), ("harsh", "", 0.1, 1200)]
        for prompt, good, _ in map(toy_example, range(start, start + 200))
    ]
    save(store, thumbs)
    found = look(store)
    assert (found.new_labels, found.evidence < found.threshold) == (400, True)


def test_a_flood_from_one_rater_does_not_turn_the_challenger_against_a_quiet_crowd(store):
    save(store, [replace(r, rater=f"rater {n // 2}") for n, r in enumerate(toy_records(200, start=500))])
    train_champion(store)
    save(store, [replace(r, preferred="b", rater="loud") for r in toy_records(300, start=1000)])
    found = look(store)
    assert (found.attempt, found.evidence > found.threshold) == (None, True)
    assert "the raters besides the busiest fell" in found.note
    save(store, [replace(r, preferred="b", rater="loud") for r in toy_records(10, start=2000)])
    assert "held back until there are more labels" in look(store).note


def test_the_hourly_flow_and_the_command_score_each_new_label_once(store, strop, prefect_server):
    train_champion(store)
    save(store, changed_taste(5, 1000))
    with orchestrated(store.settings):
        assert online_flow()["default"].new_labels == 5
    save(store, changed_taste(3, 2000))
    assert [strop("run", "--online", "--json").json["new_labels"] for _ in range(2)] == [3, 0]
    assert "A challenger has been tested on 8 new labels" in strop("status").out


def test_a_gain_is_found_after_a_long_time_without_one_and_luck_rarely_is():
    rng = np.random.default_rng(0)
    assert sum(wealth_since_change(rng.choice([-1, 0, 1], 500))[0].max() >= 20 for _ in range(300)) <= 15
    evidence, start = wealth_since_change(np.r_[rng.choice([-1, -1, 0, 1], 2000), rng.choice([0, 1], 75)])
    assert (evidence[:2000].max() < 20 < evidence[-1], start) == (True, 2000)
