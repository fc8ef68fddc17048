"""strop's own client, before servers and models as they really behave."""

import asyncio
import json
import time

import pytest

from strop.llm import PromptTooLong, Request, chat_model, without_reasoning
from tests.scripted_llm import Raw, Say

ASK = Request([{"role": "user", "content": "question"}])


def answer(content, **more):
    return Raw(json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"} | more]}))


@pytest.mark.parametrize(
    ("busy", "times", "wait"),
    [(Raw("{}", status=429, headers={"Retry-After": "20"}), 1, 20), (Say("Loading model", status=503), 9, 1)],
)
def test_e6_a_server_that_is_busy_or_loading_is_waited_for(llm, monkeypatch, busy, times, wait):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(
        "strop.llm.wire.transport.asyncio.sleep", lambda s: (s and waits.append(s)) or sleep(0)
    )
    llm.script = lambda call: busy if len(llm.calls) <= times else "now"
    assert chat_model(llm.settings(retries=0)).complete(ASK).text == "now"
    assert waits == [wait] * times


def test_e7_content_may_be_a_list_of_parts(llm):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "42"}]
    llm.script = lambda call: answer(parts)
    assert chat_model(llm.settings()).complete(ASK).text == "42"


@pytest.mark.parametrize(
    ("objection", "limits"),
    [
        (
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            {"max_completion_tokens": 2048},
        ),
        (
            "The maximum context length is 2048. You requested 2057 (9 in the messages, 2048 in the completion).",
            {},
        ),
        (
            "'max_tokens' or 'max_completion_tokens' is too large: 2048. The maximum context length is 2048.",
            {},
        ),
    ],
)
def test_e7_a_limit_that_the_server_objects_to_is_put_its_way(llm, objection, limits):
    llm.script = lambda call: Say(objection, status=400) if "max_tokens" in call.body else "42"
    assert chat_model(llm.settings()).complete(ASK).text == "42"
    assert {name: value for name, value in llm.calls[-1].body.items() if name.startswith("max_")} == limits


def test_e7_ollama_may_count_no_tokens(llm):
    llm.script = lambda call: Raw('{"message": {"content": "forty two"}, "done": true}')
    reply = chat_model(llm.settings(backend="ollama")).complete(ASK)
    assert (reply.text, reply.prompt_tokens, reply.completion_tokens) == ("forty two", 2, 3)


def test_e7_replies_are_replayed_with_no_list_of_models_or_one_whose_status_changes(llm, store):
    def replayed(page):
        llm.pages["/v1/models"] = page
        return chat_model(llm.settings(), replay=store).complete(ASK).replayed

    def listing(status, **more):
        entry = {"id": "scripted", "created": int(time.time()), "status": {"value": status}} | more
        return Raw(json.dumps({"data": [entry]}))

    assert [replayed(Raw("Not found", status=404)) for _ in range(2)] == [False, True]
    assert [replayed(listing("unloaded")), replayed(listing("loaded", meta={"n_ctx": 512}))] == [False, True]


@pytest.mark.parametrize(
    ("said", "text"),
    [
        ("[THINK]Hm.[/THINK]42", "42"),
        ("<seed:think>Hm.</seed:think>\n42", "42"),
        ("◁think▷Hm.◁/think▷42", "42"),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>42<|return|>",
            "42",
        ),
        ("<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>42<|END_RESPONSE|>", "42"),
        ("<think>Hm.</think>End it with `</think>`.", "End it with `</think>`."),
        ("Reasoning ends at </think> in that family.", None),
        ("Models put it between <think> and </think>.", None),
        ("Strip it:\n```\ntext.split('</think>')\n```", None),
    ],
)
def test_e8_reasoning_goes_and_an_answer_that_mentions_a_marker_stays_whole(said, text):
    assert without_reasoning(said) == (text or said)


def test_e8_a_filtered_reply_is_not_finished(llm):
    llm.script = lambda call: answer("It begins", finish_reason="content_filter")
    assert chat_model(llm.settings()).complete(ASK).finish == "length"


def test_e8_a_cut_chinese_prompt_is_noticed_and_a_whole_one_is_not(llm):
    request, model = (
        Request([{"role": "user", "content": "今天天气很好。" * 2000}]),
        chat_model(llm.settings()),
    )
    llm.script = lambda call: Say("好", prompt_tokens=7000)
    assert model.complete(request).text == "好"
    llm.script = lambda call: Say("好", prompt_tokens=2048)
    with pytest.raises(PromptTooLong):
        model.complete(request)


def test_e2_background_work_takes_the_loaded_context_unless_it_does_not_fit(llm):
    llm.pages["/api/ps"] = Raw('{"models": [{"name": "scripted:latest", "context_length": 4096}]}')
    llm.script = lambda call: (
        "42" if len(call.last.split()) < call.body["options"]["num_ctx"] else Say("too long", status=400)
    )
    model = chat_model(llm.settings(backend="ollama"))
    for words in (10, 5000):
        assert model.complete(Request([{"role": "user", "content": "word " * words}])).text == "42"
    assert [call.body["options"]["num_ctx"] for call in llm.calls] == [4096, 4096, 8192]
