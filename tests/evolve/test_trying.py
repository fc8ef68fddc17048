"""`strop try`, on the shop's traffic with a scripted LLM."""

import json
import random
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmarks.traffic import INSTRUCTIONS
from strop.conversations import logged
from strop.errors import InputError
from strop.evolve.instructions import shared_text
from strop.labels import ballots
from strop.release import changed, ledger, tracking
from strop.release.assets import Asset
from tests.evolve.scripts import commit_all, write_rows
from tests.evolve.shop import BY, CURE, HARM, log_traffic, prompt_file, reply, script
from tests.release.versions import promote
from tests.scripted_llm import Say, ScriptedLLM


@pytest.fixture
def shop(llm, store):
    llm.script = script
    log_traffic(store)


def test_a_better_prompt_replaces_only_the_instructions_and_opens_one_proposal(llm, strop, store, shop):
    traffic = logged(store)
    command = ["try", "--system", prompt_file(CURE), "--by", BY, "--exit-code"]

    found = strop(*command, "--json").json

    assert (found["verdict"], found["proposal"], found["asset"]) == ("better", 1, "system")
    assert len(llm.calls) < 2 * found["requests"]
    originals = {each.sent[0]["content"] for each in traffic}
    assert {call.messages[0]["content"].replace(f" {CURE}", "") for call in llm.calls} <= originals
    assert any("tools" in call.body for call in llm.calls)
    assert {call.body["temperature"] for call in llm.calls} == {0.7}
    # Nothing but the logged requests was asked, so no tool's result went back, and none of it is traffic.
    assert {json.dumps(c.messages[1:]) for c in llm.calls} <= {json.dumps(each.sent[1:]) for each in traffic}
    assert logged(store) == traffic
    run = tracking.connect(store).get_run(found["runs"][0]).data
    assert run.metrics["lead"] == found["evidence"]["lead"]["mean"]
    assert run.metrics["tokens_after"] > run.metrics["tokens_before"]

    log_traffic(store, 20, seed=1)
    llm.calls.clear()
    again = strop(*command)
    assert (again.code, llm.calls, len(ledger.pending(store))) == (0, [], 1)
    assert "new.txt is better" in again.out
    assert "Next: strop approve 1" in again.out

    kept = changed.of_proposal(store, 1)
    assert {each.gap for each in kept} == {1}
    response = next(each for each in traffic if each.conversation == kept[0].conversation)
    assert strop("forget", "--response", response.id).code == 0
    assert kept[0] not in changed.of_proposal(store, 1)


def test_beating_an_earlier_text_than_the_served_one_opens_no_proposal(strop, store, shop):
    promote(
        store,
        Asset("system", "text"),
        {"text": f"{INSTRUCTIONS} Smile.".encode()},
        {"original": INSTRUCTIONS},
    )

    found = strop("try", "--system", prompt_file(CURE), "--against", INSTRUCTIONS, "--by", BY, "--json").json

    assert (found["verdict"], found["proposal"]) == ("better", None)


def test_a_worse_prompt_shows_its_regressions_and_fails_a_build(strop, store, shop):
    found = strop("try", "--system", prompt_file(HARM), "--by", BY, "--exit-code")

    assert (found.code, ledger.pending(store)) == (3, [])
    assert "new.txt is worse" in found.out
    assert "The worst" in found.out


def test_candidates_share_the_error_and_the_answers_in_use(llm, strop, shop):
    files = prompt_file("Be kind.", "idle.txt"), prompt_file(CURE)

    found = strop("try", "--system", files[0], "--system", files[1], "--limit", 90, "--by", BY, "--json").json

    verdicts = [(each["name"], each["verdict"], each["evidence"]["alpha"]) for each in found["candidates"]]
    assert verdicts == [("new.txt", "better", 0.0125), ("idle.txt", "inconclusive", 0.0125)]
    assert max(Counter(json.dumps(call.body) for call in llm.calls).values()) == 1


def test_a_stopped_try_resumes_without_repeating_a_call(llm, strop, store, shop, monkeypatch):
    monkeypatch.setenv("STROP_CHAT__CONCURRENCY", "1")
    answered = []

    def until_it_breaks(call):
        if len(answered) == 30:
            return Say("gone", status=400)
        answered.append(call.body)
        return script(call)

    llm.script = until_it_breaks
    command = ["try", "--model", "large", "--by", BY, "--json"]
    assert "runs in a row ended in an error" in strop(*command).err
    log_traffic(store, 20, seed=1)
    llm.script = script
    llm.calls.clear()

    found = strop(*command).json

    assert (found["verdict"], found["proposal"]) == ("better", None)
    assert len(llm.calls) == found["evidence"]["notes"]["runs"] - 30
    assert not [call for call in llm.calls if call.body in answered]


def test_a_judge_that_never_gives_a_verdict_stops_the_try_at_once(llm, strop, shop):
    llm.script = lambda call: "No idea."

    found = strop("try", "--model", "large")

    assert (found.code, "no verdict" in found.err) == (1, True)
    assert sum(call.body["model"] == "large" for call in llm.calls) < 30


def test_another_server_passes_as_no_worse_and_never_gets_the_usual_key(llm, strop, shop, monkeypatch):
    monkeypatch.setenv("STROP_CHAT__API_KEY", "secret")
    other = ScriptedLLM(script)
    try:
        found = strop(
            "try", "--url", other.url, "--option", "top_p=0.5", "--margin", 0.1, "--by", BY, "--json"
        )
    finally:
        other.close()

    assert found.json["verdict"] == "no worse"
    assert {call.body["top_p"] for call in other.calls} == {0.5}
    assert not [call for call in llm.calls if "top_p" in call.body]
    assert "secret" in str(llm.calls[0].headers)
    assert "secret" not in str([call.headers for call in other.calls])


def test_answers_of_your_own_meet_the_logged_ones_without_a_model(llm, strop, store, shop):
    rows = [
        {
            "prompt": each.messages[-1]["content"],
            "output": reply({"model": "large", "messages": each.sent})["content"],
        }
        for each in logged(store, per_group=1)
        if each.messages[-1]["role"] == "user" and not each.options.get("tools")
    ]

    found = strop("try", "--answers", write_rows(Path("mine.jsonl"), rows), "--by", BY, "--json").json

    assert (found["verdict"], found["evidence"]["candidate"]["mean"], llm.calls) == ("better", 1, [])


def test_a_blind_review_waits_for_votes_and_stops_once_they_are_clear(llm, strop, store):
    llm.script = lambda call: f"{call.messages[0]['content']} {call.last}"
    requests = write_rows(
        Path("asked.jsonl"), [{"prompt": f"Is it {word}?"} for word in set(INSTRUCTIONS.split())]
    )
    command = [
        "try",
        "--system",
        "Be kind.",
        "--against",
        "Be curt.",
        "--examples",
        requests,
        "--by",
        "review",
    ]
    assert "0 of" in strop(*command).out

    for _ in range(20):
        review = ballots.next_review(store, "ann", random.Random(0))
        ballots.vote(store, "ann", review.id, "a" if "kind" in review.a else "b")

    found = strop(*command, "--json").json
    assert (found["verdict"], found["proposal"], found["evidence"]["verified"]) == ("better", 1, True)


def test_a_prompt_edited_in_place_is_tried_against_gits_copy(llm, strop, tmp_path):
    Path("system.txt").write_text("Today is {day}.\nBe curt.")
    commit_all(tmp_path)
    Path("system.txt").write_text("Be kind on {day}.")
    messages = [
        {"role": "system", "content": "Today is Monday.\nBe curt."},
        {"role": "user", "content": "Hi"},
    ]

    found = strop(
        "try",
        "--system",
        "system.txt",
        "--examples",
        write_rows(Path("a.jsonl"), [{"messages": messages}]),
        "--by",
        BY,
        "--json",
    )

    assert found.json["verdict"] == "inconclusive"
    assert {call.messages[0]["content"] for call in llm.calls} == {
        "Be kind on Monday.",
        "Today is Monday.\nBe curt.",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a change"),
        (["--system", "missing.txt"], "Cannot read"),
        (["--system", "Be kind.", "--against", "Be curt."], "has the old text"),
        (["--option", "temperature"], "NAME=VALUE"),
    ],
)
def test_bad_input_is_refused_before_any_call(llm, strop, store, arguments, message):
    log_traffic(store, 3)

    found = strop("try", *arguments, "--by", BY)

    assert (found.code, message in found.err, llm.calls) == (2, True, [])


def test_a_replay_is_never_sent_through_strops_own_endpoint(llm, strop, store, monkeypatch):
    log_traffic(store, 3)
    monkeypatch.setenv("STROP_SERVE__PORT", str(urlsplit(llm.url).port))

    found = strop("try", "--url", llm.url, "--by", BY)

    assert (found.code, "count as traffic" in found.err, llm.calls) == (2, True, [])


@pytest.mark.parametrize(
    "form",
    [
        "Be brief.\nCite.\n\nIt is 2 March 2026.\n\nPassages:\n{}",
        "Today is Monday. Be brief.\nCite.\n## Context\n{}",
        "<documents>\n{}\n\nBe brief.\nCite.",
    ],
)
def test_the_instructions_are_told_from_the_date_and_the_passages(form):
    assert shared_text([form.format(f"[1] Passage {n}.") for n in range(9)]) == "Be brief.\nCite."


def test_notes_that_never_change_are_not_taken_for_the_instructions():
    systems = [
        f"Be brief.\nToday is day {n}.\nNotes:\nThe shop opens at nine and shuts at five." for n in range(9)
    ]

    assert shared_text(systems, "Be brief and kind.") == "Be brief."


def test_instructions_on_both_sides_of_the_passages_are_not_guessed_at():
    systems = [f"You work for a camping shop.\n[1] Passage {n}.\nAlways answer in English." for n in range(9)]

    with pytest.raises(InputError, match="--against"):
        shared_text(systems, "You work for a shop.\nAlways answer in English.")
