"""A loopback server that speaks OpenAI's and Ollama's chat APIs, and says what a Python function tells it to.

def test_it(llm, store):
    llm.script = lambda call: "42" if "answer" in call.last else Say(tool_calls=[("search", {"q": "x"})])
"""

import json
import re
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from strop.settings.chat import ChatSettings


@dataclass
class Call:
    path: str
    body: dict
    headers: dict
    content: bytes = b""
    hung_up: bool = False
    """Whether the client left before the reply was complete."""

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def last(self):
        return self.messages[-1].get("content") or ""

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self.messages)

    @property
    def seed(self):
        """A request's `sample`."""
        return self.body.get("options", self.body).get("seed")


@dataclass
class Say:
    """A reply with more to it than its text. With another status, `text` is the error."""

    text: str = ""
    tool_calls: list[tuple[str, dict]] = field(default_factory=list)
    finish: str = "stop"
    status: int = 200
    seconds: float = 0.0
    logprob: float = -1.0
    prompt_tokens: int | None = None
    """Tokens are words unless given."""


@dataclass
class Raw:
    """A reply, on any route, given byte for byte."""

    content: str | bytes
    kind: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    seconds: float = 0.0


class ScriptedLLM(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script=lambda call: "ok"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.model = "scripted"
        self.digest = "first"
        """Change it to change the model behind the name."""
        self.pages = {}
        """Raw replies to GET and DELETE, by path."""
        self.calls = []
        self.active = self.most_active = 0
        self.counting = threading.Lock()
        self.ollama_url = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.ollama_url}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self, **changes):
        return ChatSettings(**{"url": self.url, "model": self.model} | changes)

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_DELETE(self):
        self.raw(self.server.pages.pop(self.path, Raw("{}", status=404)))

    def do_GET(self):
        if self.path in self.server.pages:
            return self.raw(self.server.pages[self.path])
        name, digest = self.server.model, self.server.digest
        listings = {
            "/v1/models": {
                "object": "list",
                "data": [{"id": name, "object": "model", "created": 1, "owned_by": "tests", "root": digest}],
            },
            "/api/tags": {
                "models": [{"name": f"{name}:latest", "model": f"{name}:latest", "digest": digest}]
            },
        }
        self.send(200 if self.path in listings else 404, listings.get(self.path, {"error": "not found"}))

    def do_POST(self):
        content, body = self.rfile.read(int(self.headers["Content-Length"])), None
        if not self.path.startswith(("/v1/chat/completions", "/api/chat", "/v1/responses", "/v1/messages")):
            return self.send(404, {"error": "not found"})
        with suppress(ValueError):
            body = json.loads(content)
        call, server = Call(self.path, body, dict(self.headers), content), self.server
        with server.counting:
            server.calls.append(call)
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        try:
            say = server.script(call)
            say = Say(say) if isinstance(say, str) else say
            # The socket turns readable when the client hangs up.
            if select.select([self.connection], [], [], say.seconds)[0]:
                call.hung_up = not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            call.hung_up = True
        finally:
            with server.counting:
                server.active -= 1
        try:
            if not call.hung_up:
                self.answer(call, say)
        except ConnectionError:
            call.hung_up = True

    def raw(self, say):
        self.send_response(say.status)
        for name, value in {"Content-Type": say.kind, **say.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(say.content.encode() if isinstance(say.content, str) else say.content)

    def answer(self, call, say):
        if isinstance(say, Raw):
            return self.raw(say)
        ollama = call.path == "/api/chat"
        if say.status != 200:
            return self.send(say.status, {"error": say.text if ollama else {"message": say.text}})
        whole, chunks = (_ollama if ollama else _openai)(call, say)
        if not call.body.get("stream", ollama):
            return self.send(200, whole)
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson" if ollama else "text/event-stream")
        self.end_headers()
        lines = [json.dumps(chunk) for chunk in chunks]
        for line in lines if ollama else [*lines, "[DONE]"]:
            self.wfile.write((f"{line}\n" if ollama else f"data: {line}\n\n").encode())

    def send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def _tokens(call, say):
    """The prompt's size, the reply's pieces, and their log-probabilities."""
    pieces = re.findall(r"\s*\S+\s*", say.text)
    logprobs = [{"token": piece, "logprob": say.logprob, "top_logprobs": []} for piece in pieces]
    return (
        say.prompt_tokens or len(call.text.split()),
        pieces,
        logprobs if call.body.get("logprobs") else None,
    )


def _openai(call, say):
    read, pieces, logprobs = _tokens(call, say)
    calls = [
        {
            "index": i,
            "id": f"call_{i}",
            "type": "function",
            "function": {"name": n, "arguments": json.dumps(a)},
        }
        for i, (n, a) in enumerate(say.tool_calls)
    ]
    tools, finish = ({"tool_calls": calls}, "tool_calls") if calls else ({}, say.finish)
    head = {"id": "chatcmpl-scripted", "created": int(time.time()), "model": call.body["model"]}
    usage = {"prompt_tokens": read, "completion_tokens": len(pieces), "total_tokens": read + len(pieces)}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": say.text or (None if calls else "")} | tools,
        "finish_reason": finish,
        "logprobs": logprobs and {"content": logprobs},
    }
    deltas = [{"role": "assistant"} | tools, *({"content": piece} for piece in pieces), {}]
    chunk = head | {"object": "chat.completion.chunk"}
    chunks = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]}
        for delta in deltas
    ]
    if (call.body.get("stream_options") or {}).get("include_usage"):
        chunks.append(chunk | {"choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, chunks


def _ollama(call, say):
    read, pieces, logprobs = _tokens(call, say)
    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in say.tool_calls]
    tools = {"tool_calls": calls} if calls else {}
    end = {"done": True, "done_reason": say.finish, "prompt_eval_count": read, "eval_count": len(pieces)}

    def part(text, **more):
        message = {"role": "assistant", "content": text} | more
        return {
            "model": call.body["model"],
            "created_at": "2026-01-01T00:00:00Z",
            "message": message,
            "done": False,
        }

    whole = part(say.text, **tools) | end | ({"logprobs": logprobs} if logprobs else {})
    return whole, [*map(part, pieces), part("", **tools) | end]


@pytest.fixture
def llm(monkeypatch):
    """The scripted server. Ask for it before `store` and `strop`, so that their settings point at it."""
    server = ScriptedLLM()
    monkeypatch.setenv("STROP_CHAT__URL", server.url)
    monkeypatch.setenv("STROP_CHAT__MODEL", server.model)
    yield server
    server.close()
