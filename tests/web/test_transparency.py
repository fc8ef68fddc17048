"""What the caller sends reaches the LLM, and what the LLM sends reaches the caller, however odd either is."""

import json

import anthropic
import httpx
import openai
import pytest

from strop import conversations
from strop.llm import piece_in
from strop.release.assets import Asset
from tests.release.versions import promote
from tests.scripted_llm import Raw
from tests.web.conftest import eventually

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = "/v1/chat/completions"


def stream(*pieces, end="data: [DONE]\n\n"):
    return Raw("".join(f"data: {json.dumps(piece)}\n\n" for piece in pieces) + end, "text/event-stream")


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def calling(name, arguments, **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}} | more])


def unmarked(content):
    lines = [(line, piece_in(line)) for line in content.splitlines()]
    return [
        {k: v for k, v in piece.items() if k not in ("id", "strop")} if piece else line
        for line, piece in lines
    ]


def stored(store, identifier):
    return eventually(lambda: conversations.logged(store, ids=[identifier]))[0]


def said(text, identifier="resp_1"):
    """In the Responses API."""
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"id": identifier, "object": "response", "status": "completed", "output": [message]}


def test_e2_nothing_is_added_to_a_request_or_taken_from_it(serve, llm):
    server = serve(chat={"backend": "ollama"})
    content = b'{"model": "m",  "messages": [{"role": "user", "content": "\\u00e9"}], "options": {"top_k": 3},"x":1.0}'

    for path in ("/api/chat", f"{CHAT}?api-version=2"):
        server.http.post(path, content=content, headers={"x-team": "7", "x-strop-user": "ann"})
        call = llm.calls[-1]
        assert (call.path, call.content, call.headers["x-team"]) == (path, content, "7")
        assert "x-strop-user" not in call.headers


@pytest.mark.parametrize("suffix", ["", "/", "/v1"])
def test_e3_either_address_of_an_ollama_works_for_either_client(serve, llm, suffix):
    llm.pages = {"/": Raw("Ollama is running", "text/plain"), "/api/version": Raw('{"version": "0.24"}')}
    server = serve(chat={"url": llm.ollama_url + suffix})
    assert server.openai.chat.completions.create(model="m", messages=HELLO).choices[0].message.content == "ok"
    message = {"role": "assistant", "content": "Hi", "thinking": "Hm."}
    llm.script = lambda call: Raw(json.dumps({"message": message, "done": True}))

    answer = server.ollama.chat(
        "m", HELLO, think=True, keep_alive="1h", options={"top_k": 3, "repeat_penalty": 1.2}
    )

    sent = llm.calls[-1]
    assert (sent.path, sent.body["think"], sent.body["keep_alive"]) == ("/api/chat", True, "1h")
    assert (sent.body["options"], answer.message.thinking) == ({"top_k": 3, "repeat_penalty": 1.2}, "Hm.")
    assert server.http.get("/api/version").json() == {"version": "0.24"}


def test_e4_what_current_clients_send_is_answered_as_the_server_would(server, llm):
    llm.pages["/v1/models/org/name:7b"] = Raw('{"id": "org/name:7b"}')
    halved = '{"model": "m", "messages": [{"role": "user", "content": "a \\ud83d"}]}'

    assert httpx.head(server.url).status_code == 200
    assert httpx.get(f"{server.url}/v1/models", headers={"x-api-key": server.token}).status_code == 200
    assert httpx.get(f"{server.url}/v1/models", headers={"x-api-key": "wrong"}).status_code == 401
    assert server.http.get("/v1/models/org/name:7b").json() == {"id": "org/name:7b"}
    assert server.ollama.chat("m", []).done_reason == "load"
    assert server.feedback(server.http.post(CHAT, content=halved).json(), thumb="up").status_code == 200
    assert llm.calls[-1].content == halved.encode()
    assert "STROP_CHAT__URL" in server.http.get("/api/version").json()["error"]


def test_e4_a_response_is_served_the_system_prompt_logged_rated_continued_and_deleted(serve, llm, store):
    promote(store, Asset("greeting", "text"), {"text": b"Be kind."}, {"original": "Be brief."})
    server = serve(serve={"trial_share": 0, "system_prompt": "greeting"})
    events = [
        {"type": f"response.{kind}", "response": said("Bye", "resp_2")} for kind in ("created", "completed")
    ]
    llm.script = lambda call: (
        stream(*events, end="") if call.body.get("stream") else Raw(json.dumps(said("Hi")))
    )
    llm.pages = {f"/v1/responses/resp_{n}": Raw(json.dumps(said("Hi"))) for n in (1, 2)}
    responses = server.openai.responses

    first = responses.create(model="m", instructions="Be brief. It is Monday.", input="Hello")
    *_, last = responses.create(model="m", input="More", previous_response_id=first.id, stream=True)

    assert llm.calls[0].body == {"model": "m", "instructions": "Be kind. It is Monday.", "input": "Hello"}
    assert (llm.calls[1].body["previous_response_id"], last.response.output_text) == ("resp_1", "Bye")
    assert responses.retrieve(first.id).output_text == "Hi"
    assert server.feedback({"id": first.id}, thumb="up").status_code == 200
    turns = [stored(store, identifier) for identifier in (first.id, last.response.id)]
    assert [turn.output.text for turn in turns] == ["Hi", "Bye"]
    assert turns[0].conversation == turns[1].conversation
    responses.delete(first.id)
    assert (conversations.logged(store), list(llm.pages)) == ([], ["/v1/responses/resp_2"])


def test_e4_a_message_is_served_the_system_prompt_logged_and_rated(serve, llm, store):
    promote(store, Asset("greeting", "text"), {"text": b"Be kind."}, {"original": "Be brief."})
    server = serve(serve={"trial_share": 0, "system_prompt": "greeting"})
    use = {"type": "tool_use", "id": "t1", "name": "water", "input": {}}
    events = [
        {"type": "message_start", "message": {"id": "msg_1", "content": [], "usage": {"output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": use},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "input_json_delta", "partial_json": '{"l": 2}'},
        },
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]
    lines = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    llm.script = lambda call: Raw(lines, "text/event-stream")
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]

    client = anthropic.Anthropic(base_url=server.url, api_key=server.token)
    with client.messages.stream(model="m", max_tokens=9, system=system, messages=HELLO) as events:
        message = events.get_final_message()

    assert llm.calls[0].body["system"] == [system[0] | {"text": "Be kind."}]
    assert server.token not in str(llm.calls[0].headers)
    assert (message.content[0].input, stored(store, message.id).output.text) == ({"l": 2}, 'water({"l": 2})')
    assert server.feedback({"id": message.id}, thumb="down").status_code == 200


def test_e5_odd_replies_are_passed_on_and_logged_right(server, llm, store):
    whole = {"tool_calls": [{"id": "a", "function": {"name": "water", "arguments": {"bed": 1}}}]}
    both = 'water({"bed": 1})\nwater({"bed": 2})'
    beds = [f'{{"bed": {n}}}' for n in (1, 2)]
    for reply, text in [
        (Raw(json.dumps({"choices": [{"message": whole}]})), 'water({"bed": 1})'),
        (stream(calling("water", {"bed": 1}), calling("water", {"bed": 2})), both),
        (stream(*(calling("water", bed, index=0) for bed in beds)), both),
        (stream(*(calling("water", bed, index=0, id=bed) for bed in beds)), both),
        (
            stream(*(calling("water", part, index=0, id="a") for part in ('{"bed"', ": 1}"))),
            'water({"bed": 1})',
        ),
        (stream(chunk(content="No "), chunk(content="reason")), "No reason"),
        (stream(chunk(content="No "), chunk(content="end"), end=""), "No end"),
        (stream(chunk("stop", content="Too "), chunk("stop", content="early")), "Too early"),
        (
            stream({"choices": []}, chunk(content=[{"type": "text", "text": "Parts"}]), end=": ping\n\n"),
            "Parts",
        ),
    ]:
        llm.script = lambda call, reply=reply: reply
        body = {"model": "m", "messages": HELLO, "stream": reply.kind != "application/json"}
        response = server.http.post(CHAT, json=body)
        assert unmarked(response.content) == unmarked(reply.content.encode())
        assert stored(store, response.headers["x-strop-response-id"]).output.text == text


def test_a_reply_that_strop_cannot_read_still_reaches_the_caller(server, llm):
    for reply in [
        Raw("<p>Hi</p>", "text/html"),
        Raw("[1]"),
        Raw('{"choices": 3}'),
        stream({"choices": [7]}),
        Raw(""),
    ]:
        llm.script = lambda call, reply=reply: reply
        response = server.http.post(CHAT, json={"model": "m", "messages": HELLO})
        assert (response.status_code, unmarked(response.content)) == (200, unmarked(reply.content.encode()))


def test_e6_an_error_keeps_its_code_and_its_headers(server, llm):
    error = {"error": {"message": "Slow down.", "code": "rate_limit_exceeded", "param": None}}
    llm.script = lambda call: Raw(
        json.dumps(error), status=429, headers={"Retry-After": "20", "x-request-id": "r1"}
    )

    with pytest.raises(openai.RateLimitError) as raised:
        server.openai.chat.completions.create(model="m", messages=HELLO, stream=True)
    translated = server.http.post("/api/chat", json={"model": "m", "messages": HELLO})

    assert (raised.value.code, raised.value.request_id) == ("rate_limit_exceeded", "r1")
    assert raised.value.response.headers["retry-after"] == translated.headers["retry-after"] == "20"
    assert (translated.status_code, translated.json(), len(llm.calls)) == (429, {"error": "Slow down."}, 2)
