"""What the endpoint needs to know of a chat protocol, and the lines that its streams are made of."""

import json
from collections.abc import Callable
from typing import Any, Protocol

from strop.llm.chat import ChatApi
from strop.llm.wire.completion import Completion, Json

Change = Callable[[list[Any]], list[Any]]


class Dialect(Protocol):
    path: str

    @property
    def protocol(self) -> ChatApi:
        """The one that `as_chat` writes."""

    def streams(self, body: Json) -> bool: ...

    def as_chat(self, body: Json) -> Json:
        """The request as strop reads and logs it. This is never what the server is sent."""

    def instructed(self, body: Json, change: Change) -> Json:
        """The request, with `change` made to the system text of its messages."""

    def read(self, piece: Json, into: Completion) -> None: ...

    def identifier(self, piece: Json, token: str) -> str:
        """strop's id for the reply that begins with this piece."""

    def marked(self, piece: Json, marks: Json) -> Json:
        """The piece, with strop's id and note where the protocol keeps a reply's id."""

    def failure(self, message: str) -> bytes:
        """The end of a stream that broke off."""


def piece_in(line: bytes) -> Json | None:
    """The JSON object in a whole reply, or in one line of a stream."""
    try:
        found = json.loads(line.removeprefix(b"data:"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def with_piece(line: bytes, piece: Json) -> bytes:
    return line[: line.index(b"{")] + encoded(piece) + line[line.rindex(b"}") + 1 :]


def encoded(value: Any) -> bytes:
    """In ASCII, which can hold half of a surrogate pair, and has nothing that a client takes for a line's end."""
    return json.dumps(value, separators=(",", ":")).encode()


def event(piece: Json, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + encoded(piece) + b"\n\n"
