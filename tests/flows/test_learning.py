"""A start with no labels, on the shop's traffic."""

import json

import pytest

from benchmarks.traffic import assistant
from strop.conversations import Conversation, forget_conversation, logged, save_conversations
from strop.labels import extract
from strop.sharpen import label_logs, second_answer, unasked
from strop_flows.learning import labelling_flow
from strop_flows.orchestration import orchestrated
from tests.reward.test_guide import log_traffic
from tests.scripted_llm import Say

SCORER = "benchmarks.traffic.scorer:grade"


@pytest.fixture
def shop(store, llm, monkeypatch):
    llm.script = lambda call: assistant(call.body)["content"] or "One moment."
    monkeypatch.setenv("STROP_CHAT", json.dumps({"url": llm.url, "model": llm.model, "retries": 0}))
    monkeypatch.setenv("STROP_VALIDATION__MIN_LABELS", "50")
    monkeypatch.setenv("STROP_FEATURES__SOURCES", '["surface"]')
    monkeypatch.setenv("STROP_TRAIN", '{"penalties": [3], "members": 2, "epochs": 8}')
    return store.changed(chat={"url": llm.url, "model": llm.model, "retries": 0})


def log(store, *questions):
    said = [({"role": "user", "content": q}, {"role": "assistant", "content": "No idea."}) for q in questions]
    save_conversations(store, [Conversation(each) for each in said])


def test_logs_and_a_scorer_reach_a_verdict_in_one_command_and_the_schedule_goes_on(
    shop, strop, prefect_server, monkeypatch
):
    assert "has no logged conversations" in strop("learn").err
    log_traffic(shop, 300)
    early = strop("learn", "--by", SCORER, "--limit", 20)
    assert (early.code, "Training needs 50 labels" in early.out) == (0, True)

    with orchestrated(shop.settings):
        before = len(extract(shop))
        labelling_flow()
        assert len(extract(shop)) == before, "no scorer or judge is named in the settings"
        monkeypatch.setenv("STROP_SCORER__BY", SCORER)
        monkeypatch.setenv("STROP_SHARPEN__LOGGED_REQUESTS", "20")
        labelling_flow()
        assert len(extract(shop)) > before
    monkeypatch.delenv("STROP_SHARPEN__LOGGED_REQUESTS")

    found = strop("learn", "--json").json
    labels = extract(shop)
    assert found["evidence"]["lead"]["n"] == len(labels) == labels["group_id"].nunique() >= 50
    assert (found["evidence"]["lead"]["low"] > 0, set(labels["origin"])) == (True, {"checks"})
    assert strop("learn", "--json").json["pairs"] == 0


def test_the_judge_sees_no_secret_and_its_labels_go_with_the_conversation(shop, llm):
    def script(call):
        if "No idea." not in call.text:
            return "Open the settings."
        first = call.text.index("Open the settings.") < call.text.index("No idea.")
        return json.dumps({"feedback": "It helps.", "winner": "A" if first else "B"})

    llm.script, secret = script, "sk-" + "a1B2" * 10
    log(shop, f"Why is my key {secret} refused?", "hi")
    assert label_logs(shop)["pairs"] == 1
    assert [secret in call.text for call in llm.calls if "messages" in call.body] == [True, False, False]
    (label,) = extract(shop).winner_first().itertuples()
    assert (label.origin, label.first_length) == ("judge", len("Open the settings."))
    for response in logged(shop):
        forget_conversation(shop, response.conversation, lambda *_: 0)
    assert shop.query("select text from outputs") == []


def test_a_request_is_asked_again_only_once_and_a_broken_server_loses_none(shop, llm, strop, prefect_server):
    log(shop, "Where is the nearest branch?", "Do you mend torn tents?")
    llm.script = lambda call: Say("overloaded", status=500)
    failed = strop("learn")
    assert (failed.code, "overloaded" in failed.err) == (1, True)
    llm.script = lambda call: "No  idea." if "branch" in call.last else "Yes."
    assert {second_answer(shop, response) for response in unasked(shop, None)} == {None, "Yes."}
    assert (unasked(shop, None), len(extract(shop))) == ([], 0)
