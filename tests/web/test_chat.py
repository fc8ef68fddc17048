"""With no policy the endpoint is a logging proxy, for either client and any kind of LLM."""

import json
import socket
import threading

import ollama
import openai
import pytest

from strop import conversations
from strop.llm import priority
from strop.llm.chat import Request
from strop.llm.client import chat_model
from tests.scripted_llm import Say
from tests.web.conftest import eventually

HELLO = [{"role": "user", "content": "Hello"}]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.fixture(params=["openai", "ollama"])
def either(request, serve):
    return serve(chat={"backend": request.param})


def logged(store, count):
    found = eventually(lambda: len(rows := conversations.logged(store)) == count and rows)
    texts = [{"prompt": r.prompt.text, "output": r.output.text, "group_id": r.group} for r in found]
    return sorted(
        (vars(r) | vars(r.turn) | own for r, own in zip(found, texts, strict=True)),
        key=lambda r: len(r["prompt"]),
    )


def test_the_openai_client_gets_answers_streams_tool_calls_and_models(either, llm, store):
    client = either.openai
    llm.script = lambda call: (
        Say(tool_calls=[("weather", {"city": "Oslo"})]) if "tools" in call.body else "Hi there"
    )

    whole = client.chat.completions.create(model="scripted", messages=HELLO)
    chunks = list(client.chat.completions.create(model="scripted", messages=HELLO, stream=True))
    with client.chat.completions.stream(model="scripted", messages=HELLO, tools=[WEATHER]) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls

    assert whole.choices[0].message.content == "Hi there"
    assert (whole.strop["versions"], whole.strop["sharpening"]) == ({}, "off")
    assert [chunk.choices[0].delta.content for chunk in chunks] == [None, "Hi ", "there", None]
    assert (call.id, call.function.name, call.function.arguments) == ("call_0", "weather", '{"city": "Oslo"}')
    assert [model.id for model in client.models.list()] == ["scripted"]
    outputs = {row["id"]: row["output"] for row in logged(store, 3)}
    assert outputs.pop(whole.id) == outputs.pop(chunks[0].id) == "Hi there"
    assert list(outputs.values()) == ['weather({"city": "Oslo"})']


def test_the_ollama_client_gets_answers_streams_tool_calls_and_models(either, llm, store):
    client = either.ollama
    llm.script = lambda call: (
        Say(tool_calls=[("weather", {"city": "Oslo"})]) if call.body.get("tools") else "Hi there"
    )

    whole = client.chat("scripted", HELLO)
    parts = list(client.chat("scripted", HELLO, stream=True))
    *_, called = client.chat("scripted", HELLO, tools=[WEATHER], stream=True)

    assert (whole.message.content, whole.done_reason, whole.eval_count) == ("Hi there", "stop", 2)
    assert [(part.message.content, part.done) for part in parts] == [
        ("Hi ", False),
        ("there", False),
        ("", True),
    ]
    assert called.message.tool_calls[0].function.model_dump() == {
        "name": "weather",
        "arguments": {"city": "Oslo"},
    }
    assert client.list().models[0].model.startswith("scripted")
    assert len(logged(store, 3)) == 3


def test_a_request_reaches_the_llm_unchanged_and_without_the_callers_token(server, llm):
    body = {
        "model": "another",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "{{ 7*7 }}"}], "name": "x"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}},
        "tools": [WEATHER],
        "min_p": 0.1,
    }
    server.http.post("/v1/chat/completions", content=json.dumps(body)).raise_for_status()

    assert llm.calls[0].body == body
    assert server.token not in str(llm.calls[0].headers)


def test_an_ollama_request_is_translated_for_an_openai_server(server, llm):
    called = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "weather", "arguments": {"city": "Oslo"}}}],
    }
    messages = [*HELLO, called, {"role": "tool", "content": "rain"}]

    server.ollama.chat("scripted", messages, format=SCHEMA, options={"num_predict": 9, "temperature": 0})

    sent = llm.calls[0].body
    assert (sent["max_tokens"], sent["temperature"]) == (9, 0)
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA
    (call,) = sent["messages"][1]["tool_calls"]
    assert call["function"] == {"name": "weather", "arguments": '{"city": "Oslo"}'}
    assert sent["messages"][2] == {"role": "tool", "content": "rain", "tool_call_id": call["id"]}


def test_the_turns_of_a_conversation_are_joined_even_across_servers(serve, llm, store):
    llm.script = lambda call: f"Answer {len(call.messages)}"
    first = serve()
    first.ask("One")
    first.ask("One", "Answer 1", "Two")
    logged(store, 2)
    serve().ask("One", "Answer 1", "Two", "Answer 3", "Three")
    first.ask("A different and longer opening than any of the others" * 2)

    *turns, other = logged(store, 4)
    assert len({(turn["conversation"], turn["group_id"]) for turn in turns}) == 1
    assert other["conversation"] != turns[0]["conversation"]


def test_the_same_question_twice_is_put_to_the_llm_twice(server, llm):
    llm.script = lambda call: f"Answer {len(llm.calls)}"

    answers = [server.ask("Hello")["choices"][0]["message"]["content"] for _ in range(2)]

    assert answers == ["Answer 1", "Answer 2"]


def test_the_llms_refusal_keeps_its_status_and_words(server, llm):
    llm.script = lambda call: Say("no such model", status=404)

    with pytest.raises(openai.NotFoundError, match="no such model"):
        server.openai.chat.completions.create(model="absent", messages=HELLO, stream=True)
    with pytest.raises(ollama.ResponseError, match="no such model") as raised:
        server.ollama.chat("absent", HELLO)
    assert raised.value.status_code == 404


def test_an_llm_that_is_down_gives_502_and_the_remedy(server, llm):
    llm.close()

    response = server.http.post("/v1/chat/completions", json={"messages": HELLO})

    assert response.status_code == 502
    assert "STROP_CHAT__URL" in response.json()["error"]["message"]


def test_a_bad_body_that_strop_must_translate_gets_400_naming_the_field(server):
    for body, named in {
        b"not json": "messages",
        b'{"messages": [{"content": "x"}]}': "messages.0.role",
        b'{"messages": [{"role": "user", "content": 3}]}': "messages.0.content",
        b'{"messages": [{"role": "user", "content": "x"}], "options": {"num_predict": "9"}}': "num_predict",
    }.items():
        response = server.http.post("/api/chat", content=body)
        assert (response.status_code, named in response.json()["error"]) == (400, True), body


def test_a_prompt_that_holds_a_nul_is_logged_and_takes_feedback(server):
    assert server.feedback(server.ask("a \0 b"), thumb="up").status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_the_generation(server, llm, store, stream):
    llm.script = lambda call: Say("never read", seconds=60)
    body = json.dumps({"messages": HELLO, "stream": stream})
    head = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\nContent-Length: {len(body)}"

    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: llm.calls)

    eventually(lambda: llm.calls[0].hung_up)
    eventually(lambda: not priority.is_live(store.settings.chat))


def test_a_nightly_run_gives_way_to_live_traffic(server, llm, store):
    def script(call):
        if call.last == "live":
            eventually(lambda: llm.calls[0].hung_up)
        return Say(call.last, seconds=60 if len(llm.calls) == 1 else 0)

    llm.script = script
    nightly = Request([{"role": "user", "content": "nightly"}])
    background = threading.Thread(target=chat_model(store.settings.chat).complete, args=[nightly])
    background.start()
    eventually(lambda: llm.calls)

    server.ask("live")
    background.join()

    assert [(call.last, call.hung_up) for call in llm.calls] == [
        ("nightly", True),
        ("live", False),
        ("nightly", False),
    ]


def test_with_no_llm_server_both_clients_are_answered_by_the_model_in_process(serve):
    server = serve(chat={"url": None, "model": "HuggingFaceTB/SmolLM2-135M-Instruct"})
    question = [{"role": "user", "content": "What is the capital of France?"}]

    chunks = server.openai.chat.completions.create(
        model="any", messages=question, temperature=0, max_tokens=8, stream=True
    )
    answer = server.ollama.chat("any", question, options={"temperature": 0, "num_predict": 8})

    assert "Paris" in answer.message.content
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == answer.message.content
    with pytest.raises(ollama.ResponseError, match="structured output"):
        server.ollama.chat("any", question, format="json")
