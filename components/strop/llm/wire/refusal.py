"""Errors in both protocols: written in the shape that a client's library reads, and read from a server."""

from http import HTTPStatus

import orjson

from strop.llm.wire.completion import Json


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_body(path: str, status: int, message: str) -> Json:
    if path.startswith("/api/"):
        return {"error": message}
    kind = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def checked(piece: Json) -> Json:
    """A server that fails part-way says so in the stream."""
    if not isinstance(piece, dict) or piece.get("error"):
        raise Refusal(502, complaint(orjson.dumps(piece).decode()))
    return piece


def complaint(text: str) -> str:
    """The LLM's own words, from either protocol's error."""
    try:
        error = orjson.loads(text)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return f"The LLM answered: {text[:300]}"
