"""The one way out of an agent's sandbox: an OpenAI-compatible endpoint that reaches the chat model alone.

The socket is opened inside the sandbox's network and handed out to this process, so nothing on the machine
listens, and the agent sees neither the real server nor its key.
"""

import json
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from typing import Any

from strop.behaviour.runs import assistant_message
from strop.errors import StropError
from strop.llm.chat import ChatModel, Reply, Request

PORT = 8642
URL = f"http://127.0.0.1:{PORT}/v1"
MAX_BYTES = 20_000_000
# Runs first in the sandbox, given the descriptor of a channel and then the agent's command.
LAUNCHER = f"""
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as channel, socket.create_server(("127.0.0.1", {PORT})) as server:
    socket.send_fds(channel, [b"."], [server.fileno()])
os.execv(sys.argv[2], sys.argv[2:])
"""


@dataclass(frozen=True)
class Relay:
    model: ChatModel
    request: Request
    """What every request of this run has in common."""
    descriptor: int
    """The launcher's end of the channel."""
    replies: list[Reply] = field(default_factory=list)
    errors: list[StropError] = field(default_factory=list)


@contextmanager
def relay(model: ChatModel, request: Request) -> Iterator[Relay]:
    ours, theirs = socket.socketpair()
    with theirs:
        # Once the run is over, nobody is waiting for a reply.
        opened = Relay(model, replace(request, cancelled=lambda: theirs.fileno() < 0), theirs.fileno())
        threading.Thread(target=_serve, args=(ours, opened), daemon=True).start()
        yield opened


def _serve(channel: socket.socket, opened: Relay) -> None:
    """Answer connections until the other end of the channel is closed."""
    with channel:
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        for descriptor in descriptors:
            with socket.socket(fileno=descriptor) as server:
                while channel not in select.select([channel, server], [], [])[0]:
                    threading.Thread(target=_answer, args=(*server.accept(), opened), daemon=True).start()


def _answer(connection: socket.socket, address: Any, opened: Any) -> None:
    with connection, suppress(ConnectionError):
        _Handler(connection, address, opened)


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def do_GET(self) -> None:
        self._send(404, {"error": {"message": "Only chat completions are relayed."}})

    def do_POST(self) -> None:
        if self.path != "/v1/chat/completions":
            return self.do_GET()
        opened: Relay = self.server
        try:
            body = json.loads(self.rfile.read(min(int(self.headers["Content-Length"]), MAX_BYTES)))
            request = replace(opened.request, messages=body["messages"], tools=body.get("tools") or ())
        except (ValueError, TypeError, KeyError):
            return self._send(400, {"error": {"message": "The body is not a chat completion request."}})
        try:
            reply = opened.model.complete(request)
        except StropError as error:
            opened.errors.append(error)
            # The client has already retried, and agents give up at once on this status.
            return self._send(400, {"error": {"message": "The model failed."}})
        opened.replies.append(reply)
        self._send(200, _completion(reply, body.get("model"), bool(body.get("stream"))), body.get("stream"))

    def _send(self, status: int, body: dict[str, Any], stream: bool = False) -> None:
        text = f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n" if stream else json.dumps(body)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        """Keep quiet."""


def _completion(reply: Reply, model: str | None, stream: bool) -> dict[str, Any]:
    """The whole reply, as a completion or as the only chunk of a stream."""
    message = assistant_message(reply)
    for index, call in enumerate(message.get("tool_calls", ())):
        call["index"] = index
    finish = "tool_calls" if reply.tool_calls else reply.finish
    used = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    return {
        "id": "chatcmpl-strop",
        "object": "chat.completion.chunk" if stream else "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "delta" if stream else "message": message, "finish_reason": finish}],
        "usage": used | {"total_tokens": sum(used.values())},
    }
