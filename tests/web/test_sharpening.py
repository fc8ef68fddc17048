"""Live sharpening of what applications send: their own options, tools, schemas and checks."""

import json
import threading

import pytest

from strop.conversations import Prompt
from strop.release import POLICY
from strop.scoring import parse_checks
from strop.sharpen import Policy, Task, save_tasks
from strop.sharpen.policy import Step
from tests.release.versions import promote
from tests.scripted_llm import Raw, Say
from tests.web.conftest import eventually
from tests.web.test_transparency import CHAT, HELLO, said, stored

PATIENT = {"trial_share": 0, "score_seconds": 120, "sharpen_seconds": 240}
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "water", "parameters": NUMBER}}]
SCORER = """
import pathlib, time

def grade(messages, output):
    while "slow" in output and not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.05)
    if "unsure" in output:
        return None
    return 0.5 if "fair" in output else messages[-1]["content"] == "Hello" and "good" in output
"""


@pytest.fixture
def under(serve, store, tmp_path):
    """Starts a server under a policy of one answer and then a wave of three."""
    (tmp_path / "mine.py").write_text(SCORER)

    def start(selector, limits=(), chat=(), **fields):
        promote(store, POLICY, Policy(selector, **{"samples": 4, "wave": 3, "model": "m"} | fields).files())
        return serve(
            serve=PATIENT | dict(limits), chat=dict(chat), scorer={"by": f"{tmp_path}/mine.py:grade"}
        )

    yield start
    (tmp_path / "go").touch()


def ask(server, llm, *answers, path=CHAT, headers=None, wave=3, **body):
    """The LLM gives these answers in turn, and then the last again. It waits until a whole wave has asked."""
    llm.calls.clear()
    turns = iter(answers)

    def script(call):
        answer = next(turns, answers[-1])
        eventually(lambda: call is llm.calls[0] or len(llm.calls) > wave)
        return answer

    llm.script = script
    content = json.dumps({"model": "m", "messages": HELLO} | body)
    return server.http.post(path, content=content, headers=headers).json()


def outcome(response):
    message = response["choices"][0]["message"]
    calls = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
    return message["content"] or calls, response["strop"]["sharpening"]


def test_e1_every_sample_is_the_callers_request_with_a_seed_of_its_own(under, llm):
    server = under("own", chat={"backend": "ollama"})
    ours = {"temperature": 0.3, "top_p": 0.5, "reasoning_effort": "low", "stop": ["\n"], "tools": TOOLS}
    ours |= {"chat_template_kwargs": {"enable_thinking": False}}
    assert outcome(ask(server, llm, "poor", "good", headers={"x-team": "7"}, **ours)) == ("good", "improved")
    assert len({call.body.pop("seed", None) for call in llm.calls}) == 4
    assert [(c.body, c.headers["x-team"]) for c in llm.calls] == [
        ({"model": "m", "messages": HELLO} | ours, "7")
    ] * 4

    ours = {"think": True, "keep_alive": "1h", "stream": False, "options": {"num_ctx": 32768, "seed": 5}}
    assert ask(server, llm, "poor", "good", path="/api/chat", **ours)["message"]["content"] == "good"
    assert sorted(call.body["options"].pop("seed") for call in llm.calls) == [5, 6, 7, 8]
    assert [c.body for c in llm.calls] == [
        {"model": "m", "messages": HELLO} | ours | {"options": {"num_ctx": 32768}}
    ] * 4


def test_e1_a_request_that_the_policy_is_not_for_is_left_alone_with_the_reason(under, llm):
    server = under("own")
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,x"}}]}]
    for body, reason in [
        ({"model": "other"}, "it asks for other, and the policy is for m"),
        ({"temperature": 0}, "at temperature 0 every sample is the same"),
        ({"n": 2}, "it asks for several answers"),
        ({"logprobs": True}, "it asks for log-probabilities"),
        ({"messages": picture}, "it has pictures or files"),
        ({"tools": [{"type": "web_search"}]}, "the server runs its tools"),
        ({"keep_alive": "0s"}, "its keep_alive of 0 would load the model again"),
        ({"tools": 3}, "strop cannot read its options"),
    ]:
        note = ask(server, llm, "poor", "good", **body)["strop"]
        assert (note["sharpening"], note["reason"], len(llm.calls)) == ("skipped", reason, 1)
    declined = ask(server, llm, "poor", "good", headers={"x-strop-sharpening": "off"})
    assert (outcome(declined), len(llm.calls)) == (("poor", "declined"), 1)


def test_the_users_scorer_sends_a_good_answer_at_once_and_has_others_drawn_side_by_side(under, llm):
    server, wave = under("own", temperature=0.8), threading.Barrier(3, timeout=60)
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    assert (outcome(ask(server, llm, "good", messages=parts)), len(llm.calls)) == (("good", "kept"), 1)
    halved = [{"role": "user", "content": "a \ud83d\0"}, {"role": "assistant", "content": "?"}, *HELLO]
    assert outcome(ask(server, llm, "poor", "good", messages=halved)) == ("good", "improved")

    llm.script = lambda call: (
        "poor" if call.seed is None else f"good {wave.wait() * 0} {call.body['temperature']}"
    )
    assert outcome(server.ask("Hello", model="m", temperature=0)) == ("good 0 0.8", "improved")


def test_an_answer_that_breaks_the_schema_or_a_check_loses_whatever_its_score(under, llm, store):
    server, form = under("own"), {"type": "json_schema", "json_schema": {"name": "n", "schema": NUMBER}}
    for right in ('{"n": 1}', '{"n": 1, "but": "unsure"}'):
        response = ask(server, llm, '{"n": "good"}', "good", right, "good", response_format=form)
        assert outcome(response) == (right, "improved")
    assert outcome(ask(server, llm, "first", "no better", response_format=form)) == ("first", "kept")

    header = {"x-strop-checks": '["max_words=2", "excludes=very"]'}
    assert outcome(ask(server, llm, "very good", "good, at length", "fair", headers=header)) == (
        "fair",
        "improved",
    )
    refused = ask(server, llm, "good", headers={"x-strop-checks": "max_word=2"})
    assert ("x-strop-checks" in refused["error"]["message"], llm.calls) == (True, [])
    save_tasks(store, [Task(Prompt("Hello"), parse_checks(["includes=fair"], ""))])
    assert outcome(ask(server, llm, "good", "fair")) == ("fair", "improved")


def test_tool_calls_are_chosen_by_agreement_and_must_fit_their_tool(under, llm, store):
    server = under("agreement")
    one, two, wrong = (Say(tool_calls=[("water", {"n": n})]) for n in (1, 2, "x"))
    unknown = Say(tool_calls=[("flood", {})])

    assert outcome(ask(server, llm, one, two, two, "Done.", tools=TOOLS)) == (['{"n": 2}'], "improved")
    assert outcome(ask(server, llm, one, one, two, two, tools=TOOLS)) == (['{"n": 1}'], "kept")
    assert outcome(ask(server, llm, wrong, wrong, unknown, one, tools=TOOLS)) == (['{"n": 1}'], "improved")
    forced = ask(server, llm, "Done.", "Done.", "Done.", two, tools=TOOLS, tool_choice="required")
    assert stored(store, forced["id"]).output.text == 'water({"n": 2})'

    called = [
        *HELLO,
        forced["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_0", "content": "2"},
    ]
    after = ask(server, llm, "Nothing grew", "I watered 2", messages=called, tools=TOOLS)
    assert (outcome(after), llm.calls[-1].messages) == (("I watered 2", "improved"), called)


def test_responses_and_messages_are_sharpened_in_their_own_protocols(under, llm):
    server = under("own")
    responses = [Raw(json.dumps(said(text, f"resp_{text}"))) for text in ("poor", "good")]
    llm.pages = dict(zip(("/v1/responses/resp_poor", "/v1/responses/resp_good"), responses, strict=True))
    response = ask(server, llm, *responses, path="/v1/responses", input="Hello")
    assert (response["id"].partition("-")[0], response["strop"]["sharpening"]) == ("resp_good", "improved")
    assert list(llm.pages) == ["/v1/responses/resp_good"]

    blocks = [[{"type": "text", "text": text}] for text in ("poor", "good")]
    messages = [Raw(json.dumps({"type": "message", "content": b, "stop_reason": "end_turn"})) for b in blocks]
    assert ask(server, llm, *messages, path="/v1/messages")["content"] == blocks[1]
    assert [call.body for call in llm.calls] == [{"model": "m", "messages": HELLO}] * 4


def test_e9_a_rewrite_is_asked_for_in_a_structure_and_only_its_answer_goes_out(under, llm, store):
    server = under("own", samples=1, steps=(Step.named(store.settings.sharpen, "critic"),))
    rewrite = json.dumps({"review": "It is poor.", "answer": "A good one."})
    llm.script = lambda call: rewrite if "response_format" in call.body else "A poor one."

    chunks = server.openai.chat.completions.create(model="m", messages=HELLO, top_p=0.5, stream=True)

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "A good one."
    assert llm.calls[1].body["top_p"] == 0.5
    assert outcome(ask(server, llm, "poor", "Here is my rewrite of it: good", wave=1)) == ("poor", "kept")
    assert outcome(ask(server, llm, "poor", rewrite, stop=["\n"])) == ("poor", "skipped")


def test_the_first_sample_with_full_marks_goes_out_and_stops_the_others(under, llm):
    response = ask(under("own", {"sharpen_seconds": 600}), llm, "poor", "good", Say("late", seconds=900))
    assert outcome(response) == ("good", "improved")
    eventually(lambda: sum(call.hung_up for call in llm.calls) == 2)


def test_a_scorer_that_hangs_costs_only_its_deadline(under, llm):
    server = under("own", {"score_seconds": 0.05})
    assert (outcome(ask(server, llm, "slow", "good")), len(llm.calls)) == (("slow", "timed_out"), 1)


def test_when_time_runs_out_the_best_so_far_is_sent_and_late_samples_are_stopped(under, llm):
    server = under("own", seconds=3)
    eventually(lambda: outcome(ask(server, llm, "poor", "good"))[0] == "good")
    assert outcome(ask(server, llm, "poor", "fair", Say("late", seconds=600))) == ("fair", "improved")
    eventually(lambda: sum(call.hung_up for call in llm.calls) == 2)
