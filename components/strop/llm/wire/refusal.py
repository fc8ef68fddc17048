"""Errors in each protocol: written in the shape that a client's library reads, and read from a server."""

import json
from http import HTTPStatus

from strop.llm.wire.completion import Json

ANTHROPIC_KINDS = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_body(path: str, status: int, message: str) -> Json:
    if path.startswith("/api/"):
        return {"error": message}
    ours = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if path.startswith("/v1/messages"):
        kind = "api_error" if ours else ANTHROPIC_KINDS.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    kind = "server_error" if ours else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def complaint(content: bytes) -> str:
    """The LLM's own words, from any protocol's error."""
    try:
        error = json.loads(content)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return f"The LLM answered: {content[:300].decode(errors='replace')}"
