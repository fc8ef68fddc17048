"""Cases made from transcripts: where they start, what they replay, and which are kept."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from strop.behaviour import converse, load_cases
from strop.behaviour.validators import check
from strop.conversations.formats.transcripts import transcript
from strop.llm import Request, chat_model
from strop.mining import agents, cases, report, signals
from strop.mining.archive import Stored
from strop.mining.miner import _failure
from tests.conversations.talks import holding
from tests.mining.chats import FINE, agent, call, user, write_chats
from tests.scripted_llm import Say

POLICY = {"role": "system", "content": "You look after orders."}
RULE = "Leave the # out of an order's id"
OPENING = [POLICY, user("hi"), agent("Hello.")]


def stored(messages, number=0, **fields):
    read = replace(transcript(f"t{number}", "file", messages), **fields)
    each = Stored(number, read, tuple(signals.findings(read)), None, None, datetime.now(), number)
    return replace(each, failure=_failure(each, signals.suspicion(each.findings), 0.5, None, None))


def drafted(folder, *each):
    return load_cases(report.write_drafts(folder, cases.draft(each, 10), checked=False))


def hashed(n):
    """The planted failure: it passes on the # that the user typed."""
    asked = [*OPENING, user(f"Where is my order of {n} lamps, #{n}?")]
    return [
        *asked,
        *call("order", "Error: not found", id=f"#{n}"),
        *call("order", "Leeds", id=n),
        agent("Leeds."),
    ]


def plain(n):
    return [*OPENING, user(f"Has parcel {n} left yet?"), *call("order", "Leeds", id=n), agent("Leeds.")]


@pytest.mark.parametrize(
    ("rest", "starts_after"),
    [
        ([*call("find", "one"), *call("open", "Error: locked"), agent("Hm.")], "one"),
        ([*call("find", "one"), agent("Blue."), user("That's wrong."), agent("Red.")], "Which colour?"),
        ([*call("find", "120, 95"), agent("The total is $225."), user("Fine."), agent("Bye.")], "120, 95"),
        ([*call("find", "one"), agent("Let me open it.")], "one"),
        ([agent("One moment."), *call("open", "Error: locked"), agent("Hm.")], "Which colour?"),
    ],
)
def test_a_case_starts_just_before_the_reply_that_went_wrong(tmp_path, rest, starts_after):
    (case,) = drafted(tmp_path, stored([*OPENING, user("Which colour?"), *rest]))
    assert (case.chat()[:3], case.chat()[-1]["content"]) == (OPENING, starts_after)


def test_a_service_that_was_down_makes_no_case():
    down = stored([user("Weather?"), *call("weather", "Error: 503"), agent("It is down.")])
    assert (down.failure.category, cases.draft([down], 10)) == ("environment", [])


def test_a_case_has_the_logged_schemas_or_else_those_of_the_agents_calls(tmp_path):
    logged = {"type": "function", "function": {"name": "order", "description": "Finds it."}}
    other = stored([POLICY, user("Stock?"), *call("stock", "3", ids=[1], test=True), agent("3.")], 1)
    inferred, _ = drafted(tmp_path, stored(hashed(7)), other)
    assert [tool["function"]["name"] for tool in inferred.tools] == ["order", "stock"]
    assert inferred.tools[1]["function"]["parameters"]["properties"] == {
        "ids": {"type": "array", "items": {"type": "number"}},
        "test": {"type": "boolean"},
    }
    toolless = stored([POLICY, user("Open on Sunday?"), agent("Yes.")], 1, options={"temperature": 0.2})
    own, other = drafted(tmp_path, stored(hashed(7), tools=(logged,)), toolless)
    assert (own.tools, other.tools, other.options) == ((logged,), (), {"temperature": 0.2})


@pytest.mark.parametrize(("ids", "value"), [(["#7", 7], 0), ([7], 1), ([8], 0)])
def test_the_logged_mistake_fails_and_only_the_call_that_worked_passes(llm, tmp_path, ids, value):
    (case,) = drafted(tmp_path, stored(hashed(7)))
    replies = [*(Say(tool_calls=[("order", {"id": each})]) for each in ids), "Leeds."]
    llm.script = lambda call: replies[len(llm.calls) - 1]
    model = chat_model(llm.settings())
    run = converse(model, case, Request(()), 4)
    assert check(case, run, model).value == value
    assert run.calls[0].output == {"#7": "Error: not found", 7: "Leeds", 8: ""}[ids[0]]


def test_a_conversation_without_tools_is_replayed_without_any_and_judged_by_the_correction(
    llm, strop, tmp_path
):
    def script(call):
        return json.dumps({"feedback": "No.", "score": 2}) if "The user then said" in call.last else "Sydney."

    llm.script = script
    chat = [
        *OPENING,
        user("Capital of Australia?"),
        agent("Sydney."),
        user("That's wrong."),
        agent("Canberra."),
    ]
    found = strop(
        "mine", write_chats(tmp_path / "c.jsonl", {"a": chat}), "--no-judge", "--check", "--json"
    ).json
    assert (found["cases"]["failures"], llm.calls[0].messages) == (1, chat[:4])
    assert "tools" not in llm.calls[0].body


def test_an_agent_that_cannot_be_run_leaves_the_report_and_says_why(llm, strop, tmp_path):
    llm.script = lambda call: Say("no such model", status=400)
    said = strop("mine", write_chats(tmp_path / "c.jsonl", {"a": hashed(7)}), "--no-judge", "--check")
    assert (said.code, "Report:" in said.out, "no such model" in " ".join(said.out.split())) == (
        0,
        True,
        True,
    )


def test_a_planted_failure_recurs_is_patched_and_stays_fixed(llm, strop, tmp_path, monkeypatch):
    def script(call):
        if "Write at most" in call.last:
            return f"- {RULE}."
        if call.messages[-1]["role"] == "tool":
            return "There you are."
        n = int(next(word for word in call.last.split() if word.isdecimal()))
        slips = "#" in call.last and RULE not in call.text and n != 0
        return Say(tool_calls=[("order", {"id": f"#{n}" if slips else n})])

    llm.script = script
    (soul := tmp_path / "SOUL.md").write_text(POLICY["content"])
    monkeypatch.setenv("STROP_AGENT__TARGET", str(soul))
    chats = {f"bad{n}": hashed(n) for n in range(37)} | {f"good{n}": plain(n) for n in range(12)}
    mine = ("mine", write_chats(tmp_path / "c.jsonl", chats), "--no-judge", "--check", "--json")
    found = strop(*mine).json
    assert [found["cases"][name] for name in ("failures", "passed", "regressions")] == [36, 1, 12]
    asked = len(llm.calls)
    assert (strop(*mine).json["drafts"], len(llm.calls)) == (found["drafts"], asked)

    def failed():
        return strop("bench", "--benchmarks", found["drafts"], "--json").json["overall"]["failed"]

    assert failed() == 36
    applied = strop("improve", "--benchmarks", found["drafts"], "--mode", "apply", "--json").json
    assert (applied["verdict"], applied["evidence"]["verified"], applied["reverted"]) == (
        "better",
        True,
        None,
    )
    assert {each.seed for each in llm.calls[:asked]}.isdisjoint(each.seed for each in llm.calls[asked:])
    assert all(each.text.count(POLICY["content"]) <= 1 for each in llm.calls)
    assert (RULE in soul.read_text(), failed()) == (True, 0)
    assert (strop(*mine).json["drafts"], len(load_cases(Path(found["drafts"])))) == (None, 48)


@pytest.mark.parametrize(("busy", "signal"), [(12, ["idle"]), (1, [])])
def test_using_no_tool_is_a_sign_only_for_an_agent_that_usually_does(busy, signal):
    talk = [
        user("Move my order."),
        agent("Which?"),
        user("Mine."),
        agent("Its id?"),
        user("Lost."),
        agent("Oh."),
    ]
    chats = [talk, *[FINE] * busy, *[[user("hi"), agent("Hello.")]] * 2]
    found = agents.with_idleness([stored([POLICY, *chat], n) for n, chat in enumerate(chats)])
    assert [finding.signal for each in found for finding in each.findings] == signal


def test_deleting_a_conversation_reaches_its_case_its_runs_and_their_verdicts(llm, strop, store, tmp_path):
    def script(call):
        judging = "The user then said" in call.last
        return json.dumps({"feedback": "Still zq7731.", "score": 2}) if judging else "Order zq7731 is open."

    llm.script = script
    chat = [
        *OPENING,
        user("Cancel order zq7731."),
        agent("Done."),
        user("That's wrong."),
        agent("Now it is."),
    ]
    drafts = strop(
        "mine", write_chats(tmp_path / "c.jsonl", {"a": chat}), "--no-judge", "--check", "--json"
    ).json["drafts"]
    assert strop("bench", "--benchmarks", drafts, "--json").json["overall"]["failed"] == 1
    assert {"strop.replies", "strop.benchmark_results", Path(drafts).name} <= holding(store, "zq7731")
    strop("forget", "Now it is.")
    assert holding(store, "zq7731") == set()
