"""`strop tune` on the shop's logged requests, and the policy that it makes, live."""

import json

import pytest

from benchmarks import traffic
from benchmarks.sharpen.waiting import SCORER, scripted, through
from strop.conversations import logged
from strop.forgetting import forget
from strop.sharpen import champion_policy
from tests.web.conftest import eventually, running

SETTINGS = {"held_out": 50, "most_samples": 4, "token_share": 0.8, "trace": False}


@pytest.fixture
def shop(llm, store, monkeypatch):
    """A morning's conversations, served. The assistant errs at first, and four requests are of other kinds."""
    monkeypatch.setenv("STROP_SHARPEN", json.dumps(SETTINGS))
    llm.script = lambda call: scripted(call, error_rate=1 if call.seed is None else 0.3)
    with running(store) as server:
        for conversation in traffic.conversations(1, 140):
            list(traffic.play(conversation, through(server), passages=2))
        for options in ({"model": "other"}, {"model": "other"}, {"n": 2}):
            server.ask("What is new?", **options)
        body = {"messages": [{"role": "user", "content": "Quick!"}]}
        server.http.post("/v1/chat/completions", json=body, headers={"x-strop-sharpening": "off"})
    eventually(lambda: len(logged(store)) == len(llm.calls))
    sent = [call.body for call in llm.calls]
    llm.calls.clear()
    return sent


def test_tune_learns_on_logged_requests_and_tells_the_approver_its_reach_and_cost(
    llm, shop, store, strop, prefect_server, monkeypatch
):
    monkeypatch.setenv("STROP_CHAT__MODEL", "unused")
    refused = strop("tune", "--by", SCORER)
    assert (refused.code, "it asks for scripted, and the policy is for unused" in refused.err) == (2, True)
    monkeypatch.setenv("STROP_CHAT__MODEL", "scripted")

    tuned = strop("tune", "--by", SCORER, "--template", "none", "--json").json

    asked = [{name: value for name, value in call.body.items() if name != "seed"} for call in llm.calls]
    assert all(body in shop for body in asked)
    assert any("tools" in body for body in asked) and any("response_format" in body for body in asked)
    assert tuned["learned_on"].endswith("logged requests")
    assert tuned["traffic"]["open"]["mean"] == pytest.approx(1 - 4 / len(shop))
    assert tuned["traffic"]["left_alone"] == {
        "it asks for other, and the policy is for scripted": 2,
        "it asks for several answers": 1,
        "its caller opts out": 1,
    }
    notes = tuned["evidence"]["notes"]
    assert notes["tokens"] > notes["tokens before"]
    assert {"traffic", "left alone", "effect", "cost", "wait"} <= notes.keys()
    assert (tuned["verdict"], tuned["evidence"]["verified"]) == ("better", False), tuned["evidence"]

    strop("approve", tuned["proposal"])
    assert champion_policy(store).model == "scripted"
    with running(store.changed(serve={"trial_share": 0, "score_seconds": 60})) as server:
        notes = [server.http.post("/v1/chat/completions", json=body).json()["strop"] for body in shop[:30]]
    assert {note["sharpening"] for note in notes} == {"kept", "improved"}

    for user in {body["user"] for body in asked}:
        forget(store, user=user)
    assert store.query("select key from replies") == []
