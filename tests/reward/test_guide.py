"""What `strop status` says there is, what it waits for, and what to do."""

import random
from dataclasses import replace

from benchmarks.traffic import assistant, conversations, play
from strop.conversations import Conversation, save, save_conversations
from strop.labels import extract, take_snapshot
from strop.release import ledger
from strop.reward import outlook, stages
from tests.reward.toy import QUICK, toy_records, train_attempt


def log_traffic(store, count):
    last = [list(play(each, assistant, passages=2))[-1] for each in conversations(1, count)]
    save_conversations(store, [Conversation((*e.request["messages"], e.message)) for e in last])


def test_status_leads_from_an_empty_home_to_a_champion(store, strop, monkeypatch):
    def status(*options):
        return strop("status", "--json", *options).json

    empty = status("--goal", "my shop")
    assert (empty["conversations"], empty["labels"]) == (0, {"people": 0, "checks": 0, "judge": 0})
    assert empty["next"] == "strop import FILE --goal 'my shop'"
    log_traffic(store, 100)
    assert (status()["conversations"], status()["next"]) == (100, "strop learn --by FILE.py:FUNCTION")

    save(store, [replace(record, source="feedback") for record in toy_records(40)])
    store.query("update pairs set labelled_at = now() - interval '95 hours'")
    assert "Training needs 100 labels. About 60 more labels (6 days at 10 a day)" in strop("status").out

    save(store, toy_records(200))
    assert (status()["wait"]["needed"], status()["next"]) == (0, "strop run")
    train_attempt(store.changed(**QUICK))
    assert status()["next"] == "strop approve 1"
    ledger.approve(store, 1)
    assert (status()["wait"]["needed"], status()["next"]) == (50, "strop tune")


def test_the_forecast_counts_down_and_status_and_the_schedule_agree_on_when_to_try_again(store):
    store, rng = store.changed(**QUICK), random.Random(3)
    noisy = [replace(r, preferred=rng.choices("ab", [0.58, 0.42])[0]) for r in toy_records(150)]
    save(store, noisy[:120])
    verdict = train_attempt(store).verdict
    assert (verdict.outcome, outlook(store).wait.needed) == ("inconclusive", verdict.more_needed)
    assert f"about {verdict.more_needed:,} more labels should settle it" in verdict.advice
    for count, due in [(149, False), (150, True)]:
        save(store, noisy[:count])
        wait, skipped = outlook(store).wait, stages.nothing_new(store, take_snapshot(store, extract(store)))
        assert (wait.needed == 0, skipped is None, wait.needed < verdict.more_needed) == (due, due, True)


def test_a_judge_that_nobody_has_checked_is_the_next_thing_to_look_at(store, strop):
    save(store, [replace(record, origin="judge") for record in toy_records(60)])
    assert "how far the judge is right" in outlook(store).step.why
    save(store, toy_records(15) + [replace(record, preferred="b") for record in toy_records(5, start=15)])
    assert "how far the judge is right" not in outlook(store).step.why
    assert "The judge agrees with people on 75.0 [" in strop("status").out
