"""Ollama's native API, the only one that takes a context size and a switch for thinking."""

from typing import Literal

from strop.llm.chat import Request
from strop.llm.messages import asked_calls, content_text
from strop.llm.wire.completion import Completion, Json
from strop.llm.wire.dialect import Change, encoded
from strop.settings.chat import ChatSettings

COUNTS = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}


class Ollama:
    path = "/api/chat"
    media_type = "application/x-ndjson"
    protocol: Literal["ollama"] = "ollama"

    def request(self, settings: ChatSettings, request: Request, context: int) -> Json:
        return {
            "model": settings.model,
            "messages": _messages(request),
            "tools": list(request.tools),
            "think": settings.think,
            "logprobs": request.logprobs,
            "stream": False,
            # Otherwise the front of a long prompt is dropped without a word.
            "truncate": False,
            **({"format": request.schema} if request.schema else {}),
            "options": {
                "num_ctx": context,
                "num_predict": request.max_tokens,
                "temperature": request.temperature,
                "seed": request.sample,
            },
        }

    def resent(self, model: str, request: Request) -> Json:
        asked: Json = {"logprobs": True} if request.logprobs else {}
        asked |= {"format": request.schema} if request.schema else {}
        return {
            "model": model,
            "messages": _messages(request),
            "stream": False,
            **(request.options or {}),
            **asked,
        }

    def streams(self, body: Json) -> bool:
        return body.get("stream") is not False

    def as_chat(self, body: Json) -> Json:
        return body

    def instructed(self, body: Json, change: Change) -> Json:
        return body | {"messages": change(body["messages"])}

    def frame(self, piece: Json) -> bytes:
        return encoded(piece) + b"\n"

    def read(self, piece: Json, into: Completion) -> None:
        message = piece.get("message") or {}
        into.model = piece.get("model") or into.model
        into.parts.append(content_text(message.get("content")))
        for call in message.get("tool_calls") or ():
            into.add_call(call.get("id"), call["function"]["name"], call["function"].get("arguments") or {})
        if piece.get("done"):
            into.finish, into.ended = piece.get("done_reason") or "stop", True
            into.logprobs = piece.get("logprobs")
            into.usage = {ours: piece.get(theirs) for ours, theirs in COUNTS.items()}

    def identifier(self, piece: Json, token: str) -> str:
        return f"chatcmpl-{token}"

    def marked(self, piece: Json, marks: Json) -> Json:
        return piece | marks if "message" in piece else piece

    def failure(self, message: str) -> bytes:
        return self.frame({"error": message})

    def saying(self, piece: Json, text: str) -> Json:
        """The piece with another text, and without the reasoning that led to its own."""
        ending = {"done_reason": "stop"} if piece.get("done") else {}
        return piece | {"message": {"role": "assistant", "content": text}} | ending


OLLAMA = Ollama()


def _messages(request: Request) -> list[Json]:
    """Ollama takes a call's arguments as an object, and knows a result by its tool's name."""
    names: dict[str | None, str] = {}
    converted = []
    for message in request.messages:
        own: Json = {"role": message["role"], "content": content_text(message.get("content"))}
        own |= {name: message[name] for name in ("images", "thinking") if message.get(name)}
        if calls := asked_calls(message):
            names |= {call.id: call.name for call in calls}
            own["tool_calls"] = [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]
        if message["role"] == "tool":
            own["tool_name"] = message.get("tool_name") or names.get(message.get("tool_call_id"), "")
        converted.append(own)
    return converted
