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

import orjson

from strop.errors import StropError
from strop.llm import OPENAI, ChatModel, Json, Reply, Request, error_body, reply_pieces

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
        self._refuse(404, "Only chat completions are relayed.")

    def do_POST(self) -> None:
        if self.path != OPENAI.path:
            return self.do_GET()
        opened: Relay = self.server
        try:
            body = json.loads(self.rfile.read(min(int(self.headers["Content-Length"]), MAX_BYTES)))
            request = replace(opened.request, messages=body["messages"], tools=body.get("tools") or ())
        except (ValueError, TypeError, KeyError):
            return self._refuse(400, "The body is not a chat completion request.")
        try:
            reply = opened.model.complete(request)
        except StropError as error:
            opened.errors.append(error)
            # The client has already retried, and agents give up at once on this status.
            return self._refuse(400, "The model failed.")
        opened.replies.append(reply)
        self._send(200, *reply_pieces(reply, body.get("model"), body), stream=OPENAI.streams(body))

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, error_body(OPENAI.path, status, message))

    def _send(self, status: int, *pieces: Json, stream: bool = False) -> None:
        sent = (
            b"".join([*map(OPENAI.frame, pieces), OPENAI.stream_end]) if stream else orjson.dumps(pieces[0])
        )
        self.send_response(status)
        self.send_header("Content-Type", OPENAI.media_type if stream else "application/json")
        self.send_header("Content-Length", str(len(sent)))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_: Any) -> None:
        """Keep quiet."""
