"""Serving under champions: sharpening, the system prompt, trials, and changes of version."""

import time
from collections import Counter

import pytest

from strop.release import ledger, trials
from strop.release.assets import POLICY, Asset
from strop.sharpen.policy import Policy
from strop.web.endpoint.lineup import Lineup, assign, refreshed
from tests.release.versions import promote, propose
from tests.reward.toy import toy_example, train_champion
from tests.scripted_llm import Say
from tests.web.conftest import eventually

PROMPT, GOOD, BAD = toy_example(1000)
QUESTION = [{"role": "user", "content": PROMPT}]
GREETING = Asset("greeting", "text")
NO_TRIAL = {"trial_share": 0, "system_prompt": "greeting"}


def content(response):
    return response["choices"][0]["message"]["content"]


@pytest.fixture
def policy(llm, store):
    promote(store, POLICY, Policy(samples=3).files())


def test_a_policy_sends_the_better_answer_whole_or_streamed_and_names_its_versions(serve, llm, store, policy):
    train_champion(store)
    server = serve(serve=NO_TRIAL)
    # Only sharpening's own samples carry a seed.
    llm.script = lambda call: BAD if call.seed is None else GOOD

    whole = server.openai.chat.completions.create(model="scripted", messages=QUESTION, max_tokens=50)
    assert {(call.body["model"], call.body["max_tokens"]) for call in llm.calls} == {("scripted", 50)}
    with server.openai.chat.completions.stream(
        model="scripted", messages=QUESTION, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    parts = list(server.ollama.chat("scripted", QUESTION, stream=True))

    assert whole.choices[0].message.content == streamed.choices[0].message.content == GOOD
    assert streamed.usage.total_tokens > 0
    assert ("".join(part.message.content for part in parts), parts[-1].done) == (GOOD, True)
    assert (whole.strop["sharpening"], whole.strop["versions"]) == ("improved", {"policy": 1, "reward": 1})
    assert len({call.seed for call in llm.calls if call.seed is not None}) == 6
    stored = eventually(
        lambda: store.query("select distinct text, source from outputs where source <> '' order by source")
    )
    assert stored == [{"text": BAD, "source": "plain"}, {"text": GOOD, "source": "sample"}]
    assert store.query("select count(*) from pairs")[0]["count"] == 200

    llm.script = lambda call: GOOD if call.seed is None else BAD
    kept = server.ask(PROMPT)
    assert (content(kept), kept["strop"]["sharpening"]) == (GOOD, "kept")


@pytest.mark.parametrize(
    ("sample", "mark"), [(Say("no", status=400), "failed"), (Say("late", seconds=60), "timed_out")]
)
def test_when_sharpening_fails_or_is_late_the_plain_answer_is_sent_and_marked(
    serve, llm, policy, sample, mark
):
    server = serve(serve=NO_TRIAL | {"sharpen_seconds": 0.5 if mark == "timed_out" else 60})
    llm.script = lambda call: "plain" if call.seed is None else sample

    response = server.ask(PROMPT)

    assert (content(response), response["strop"]["sharpening"]) == ("plain", mark)
    eventually(lambda: llm.active == 0)


def test_a_conversation_keeps_its_system_prompt_unless_that_is_rolled_back(serve, llm, store):
    promote(store, GREETING, {"text": b"Be brief."})
    server = serve(serve=NO_TRIAL)
    llm.script = lambda call: call.messages[0]["content"]
    own = [{"role": "system", "content": "Today is Monday."}, *QUESTION]
    assert content(server.ask(messages=own)) == "Be brief.\n\nToday is Monday."
    server.ask("Early")
    server.ask("Named", conversation="n")

    promote(store, GREETING, {"text": b"Be kind."})
    server.wait_for("greeting", 2)
    assert content(server.ask("Early", "Be brief.", "More")) == "Be brief."
    assert server.ask("History cut off", conversation="n")["strop"]["versions"] == {"greeting": 1}
    assert content(server.ask("Late")) == "Be kind."

    ledger.rollback(store, "greeting")
    server.wait_for("greeting", 1)
    assert content(server.ask("Late", "Be kind.", "More")) == "Be brief."


@pytest.mark.parametrize("copy", ["", "Be brief.\n\n", "Be brief. Cite.\n\n"])
def test_the_starting_text_is_the_predecessor_in_the_trial_and_after_a_rollback(serve, llm, store, copy):
    promote(store, GREETING, {"text": b"Be brief. Cite."}, {"original": "Be brief."})
    server = serve(serve={"trial_share": 0.5, "system_prompt": "greeting"})
    llm.script = lambda call: call.messages[0]["content"]
    own = [{"role": "system", "content": f"{copy}It is Monday."}, *QUESTION]

    during = [server.ask(messages=own, conversation=str(i)) for i in range(16)]
    ledger.rollback(store, "greeting")
    server.wait_for("greeting", None)

    assert {(response["strop"]["arms"]["greeting"], content(response)) for response in during} == {
        ("champion", "Be brief. Cite.\n\nIt is Monday."),
        ("predecessor", "Be brief.\n\nIt is Monday."),
    }
    assert content(server.ask(messages=own)) == "Be brief.\n\nIt is Monday."


def test_without_the_setting_only_requests_that_hold_the_old_text_are_changed(serve, llm, store):
    promote(store, Asset("system", "text"), {"text": b"Be kind."}, {"original": "Be brief."})
    server = serve(serve={"trial_share": 0})
    llm.script = lambda call: call.messages[0]["content"]

    def served(system):
        response = server.ask(messages=[{"role": "system", "content": system}, *QUESTION])
        return content(response), response["strop"]["versions"]

    assert served("It is Monday. Be  brief.") == ("It is Monday. Be kind.", {"system": 1})
    assert served("Write a title.") == ("Write a title.", {})
    ledger.rollback(store, "system")
    server.wait_for("system", None)
    assert served("It is Monday. Be  brief.") == ("It is Monday. Be  brief.", {})


def test_a_text_that_was_never_approved_changes_no_request(serve, llm, store):
    propose(store, GREETING, {"text": b"Be kind."}, {"original": "Be brief."})
    llm.script = lambda call: call.messages[0]["role"]

    assert content(serve(serve=NO_TRIAL).ask("Hello")) == "user"


def test_with_little_feedback_half_of_the_conversations_stay_on_the_predecessor_until_the_trial_ends(
    store, monkeypatch
):
    for samples in (2, 3):
        promote(store, POLICY, Policy(samples=samples).files())
    lineup = refreshed(store, Lineup())

    def served():
        turns = [assign(store, lineup, f"conversation {i}", None) for i in range(5000)]
        return Counter((turn.versions["policy"], turn.arms.get("policy", {}).get("arm")) for turn in turns)

    during = served()
    assert during.keys() == {(1, "predecessor"), (2, "champion")}
    assert 2380 < during[1, "predecessor"] < 2620
    later = time.time() + 15 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert served() == {(2, None): 5000}


def test_each_conversation_keeps_its_arm_and_its_feedback_reaches_the_monitor(serve, llm, store):
    promote(store, GREETING, {"text": b"Be brief."})
    server = serve(serve={"trial_share": 0.5, "system_prompt": "greeting"})
    llm.script = lambda call: call.messages[0]["role"]

    for i in range(64):
        first = server.ask(f"Question {i}")
        second = server.ask(f"Question {i}", content(first), "More")
        assert second["strop"]["arms"] == first["strop"]["arms"]
        server.feedback(second, thumb=content(second) == "system")

    (trial,) = trials.check(store.changed(monitor={"judge": False})).values()
    found = trial.found
    assert (found.champion.mean, found.predecessor.mean, found.rated, found.basis) == (1, 0, 64, "people")


def test_an_altered_system_prompt_is_refused(serve, store):
    promote(store, GREETING, {"text": b"Be brief."})
    store.query("update files set content = 'Be rude.'")
    server = serve(serve=NO_TRIAL)

    response = server.http.post("/v1/chat/completions", json={"messages": QUESTION})

    assert (response.status_code, "was altered" in response.text) == (503, True)
    assert server.http.get("/health").json() == {"status": "degraded", "failing": ["champions"]}
