"""The official clients, directly and through strop, before a real Ollama and a real llama.cpp server."""

import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anthropic
import ollama
import openai
import pytest
import requests

from strop.conversations import Prompt, logged
from strop.errors import ServiceError
from strop.llm import PromptTooLong, Request, chat_model
from strop.release import POLICY
from strop.settings import Settings
from strop.settings.chat import ChatSettings
from strop.sharpen import Models, Policy, sharpen
from tests import real_llamacpp
from tests.real_ollama import CHATML, create, serving
from tests.release.versions import promote
from tests.web.conftest import eventually
from tests.wiretap import tapped

# One thread, because llama.cpp's threads spin while they wait for each other on a busy machine.
PARAMETERS = {"stop": ["<|im_end|>"], "num_thread": 1}
SYSTEM, QUESTION = "Be brief.", [{"role": "user", "content": "The capital of France?"}]
CHAT = [{"role": "system", "content": SYSTEM}, *QUESTION]
CITY = {"type": "object", "properties": {"city": {"const": "Paris"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "map", "parameters": CITY}}]
# What differs between two answers to one request, even without strop.
PASSING = re.compile(r"(\w+_)?id|created(_at)?|completed_at|timings|\w+_duration|\w*cache\w*|input_tokens")


@dataclass
class Ollama:
    url: str
    home: Path

    @property
    def loads(self):
        return (self.home / "ollama.log").read_text().count("loaded runners")


@pytest.fixture(scope="module")
def real_ollama(tmp_path_factory):
    home = tmp_path_factory.mktemp("ollama")
    with serving(home, OLLAMA_CONTEXT_LENGTH="256") as url:
        create(url, "small", "HuggingFaceTB/SmolLM2-135M-Instruct", template=CHATML, parameters=PARAMETERS)
        create(url, "mini", "sentence-transformers/all-MiniLM-L6-v2", parameters={"num_thread": 1})
        yield Ollama(url, home)
    shutil.rmtree(home)


def openai_calls(url, key):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, default_headers={"x-team": "7"})
    chat = {"model": "small", "messages": CHAT, "temperature": 0, "max_tokens": 3}
    response = {"model": "small", "instructions": SYSTEM, "input": QUESTION, "temperature": 0}
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    create, usage = client.chat.completions.create, {"include_usage": True}
    return {
        "chat": lambda: create(**chat, extra_body={"min_p": 0.1, "unheard_of": [1]}),
        "chat stream": lambda: list(create(**chat, stream=True, stream_options=usage, stop=["."])),
        "schema": lambda: create(**chat, response_format=form),
        "tools": lambda: create(**chat, tools=TOOLS),
        "no messages": lambda: create(**chat | {"messages": []}),
        "responses": lambda: client.responses.create(**response, max_output_tokens=3),
        "responses stream": lambda: list(
            client.responses.create(**response, max_output_tokens=3, stream=True)
        ),
        "models": lambda: client.models.list(),
        "model": lambda: client.models.retrieve("small"),
    }


def anthropic_calls(url, key):
    client = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)
    asked = {"model": "small", "system": SYSTEM, "messages": QUESTION}
    sampling = {"max_tokens": 3, "extra_body": {"temperature": 0}}
    return {
        "messages": lambda: client.messages.create(**asked, **sampling),
        "messages stream": lambda: list(client.messages.create(**asked, **sampling, stream=True)),
        "count": lambda: client.messages.count_tokens(**asked),
    }


def ollama_calls(url, key):
    client = ollama.Client(url, headers={"authorization": f"Bearer {key}"})
    options = {"temperature": 0, "num_predict": 3, "top_k": 5, "repeat_penalty": 1.2}
    return {
        "ollama chat": lambda: client.chat("small", CHAT, options=options, think=False, keep_alive="1h"),
        "ollama stream": lambda: list(client.chat("small", CHAT, options=options, format=CITY, stream=True)),
        "load": lambda: client.chat("small", []),
        "absent": lambda: client.chat("absent", CHAT),
        "generate": lambda: client.generate("small", "Count.", options=options),
        "embed": lambda: client.embed("mini", "tea"),
        "show": lambda: client.show("small"),
        "list": client.list,
    }


def pieces(content, dropped):
    """A reply's lines, without the keys that match `dropped`."""

    def read(line):
        with suppress(ValueError):
            return json.loads(
                line.removeprefix(b"data:"),
                object_hook=lambda found: {k: v for k, v in found.items() if not re.fullmatch(dropped, k)},
            )
        return line

    return [read(line) for line in content.splitlines()]


def compare(serve, store, url, suffix, *clients):
    """Makes each call both ways, and gives the names of those that the server refused."""
    refused, answered = set(), set()
    with tapped(url) as (behind, at_server):
        server = serve(chat={"url": behind + suffix, "model": "small"})
        with tapped(server.url) as (front, at_client):
            for calls in clients:
                direct, through = calls(behind, server.token), calls(front, server.token)
                for name in direct:
                    passages = []
                    for call in (direct[name], through[name]):
                        with suppress(openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError):
                            call()
                        passages.append(at_server[-1])
                    (alone, relayed), received = passages, at_client[-1]

                    assert relayed is not alone and relayed.request == alone.request, name
                    keys = ("authorization", "x-api-key")
                    assert relayed.asked_with == {n: v for n, v in alone.asked_with.items() if n not in keys}
                    assert received.status == alone.status, name
                    assert received.headers["content-type"] == alone.headers["content-type"], name
                    assert pieces(received.content, "id|strop") == pieces(relayed.content, "id"), name
                    assert pieces(relayed.content, PASSING) == pieces(alone.content, PASSING), name
                    refused |= {name} if received.status != 200 else set()
                    answered |= {received.headers.get("x-strop-response-id")} - {None}
    stored = eventually(lambda: len(found := logged(store)) >= len(answered) and found)
    assert {response.id for response in stored if response.output.text} == answered
    return refused


def test_ollama_gets_and_gives_the_same_through_strop(real_ollama, serve, store):
    refused = compare(serve, store, real_ollama.url, "/v1", openai_calls, anthropic_calls, ollama_calls)
    assert refused <= {"tools", "no messages", "count", "absent"}


def test_llamacpp_gets_and_gives_the_same_through_strop(real_ollama, serve, store):
    modelfile = ollama.Client(real_ollama.url).show("small").modelfile
    with real_llamacpp.serving(re.search(r"^FROM (.+)", modelfile, re.MULTILINE)[1], real_ollama.home) as url:
        refused = compare(serve, store, url, "", openai_calls, anthropic_calls)
    assert refused <= {"no messages", "model"}


def test_e2_neither_sharpening_nor_background_work_makes_ollama_load_the_model_again(
    real_ollama, serve, store
):
    promote(store, POLICY, Policy("agreement", 3, model="small").files())
    server = serve(
        chat={"url": real_ollama.url, "model": "small"}, serve={"trial_share": 0, "sharpen_seconds": 600}
    )
    background = chat_model(ChatSettings(backend="ollama", url=real_ollama.url, model="small", max_tokens=2))
    server.ollama.chat("small", [], keep_alive=0)
    eventually(lambda: "small:latest" not in [model.model for model in server.ollama.ps().models])
    before = real_ollama.loads

    for options, loads in [({}, 1), ({"num_ctx": 512}, 2)]:
        if not options:
            background.complete(Request(CHAT))
        body = {"model": "small", "messages": CHAT, "stream": False, "options": options | {"num_predict": 2}}
        assert server.http.post("/api/chat", json=body).json()["strop"]["extra_tokens"] > 0
        background.complete(Request(CHAT))
        assert real_ollama.loads - before == loads


def test_the_token_cannot_change_ollamas_models(real_ollama, serve):
    server = serve(chat={"backend": "ollama", "url": real_ollama.url, "model": "small"})
    assert server.http.post("/api/copy", json={"source": "small", "destination": "x"}).status_code == 404


def test_strops_own_client_sharpens_refuses_a_long_prompt_and_sees_a_changed_model(real_ollama, tmp_path):
    chat = {"backend": "ollama", "url": real_ollama.url, "model": "small", "context": 256, "max_tokens": 24}
    settings = Settings(home=tmp_path, chat=chat | {"temperature": 0})
    model, prompt = (
        chat_model(settings.chat),
        Prompt("What is the capital of France? Answer in one sentence."),
    )

    result = sharpen(prompt, Policy("logprob", 2), Models(settings))
    assert "Paris" in result.output
    assert result.winner.logprob < 0 < result.tokens
    assert model.complete(Request(prompt.chat(), max_tokens=2)).finish == "length"
    with pytest.raises(PromptTooLong):
        model.complete(Request(Prompt("one two three " * 200).chat()))

    identities = []
    for system in ("Be terse.", "Be kind."):
        requests.post(
            f"{real_ollama.url}/api/create", json={"model": "copy", "from": "small", "system": system}
        )
        identities.append(chat_model(settings.chat, "copy").identity)
    assert identities[0] != identities[1]
    with pytest.raises(ServiceError, match="ollama pull absent"):
        _ = chat_model(settings.chat, "absent").identity
