"""Ollama's native API, the only one that takes a context size and a switch for thinking."""

import json

import orjson

from strop.llm.chat import Request
from strop.llm.messages import asked_calls, content_text
from strop.llm.wire.completion import Completion, Json
from strop.settings.chat import ChatSettings

COUNTS = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}


class Ollama:
    path = "/api/chat"
    media_type = "application/x-ndjson"
    stream_end = b""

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
        logprobs = {"logprobs": True} if request.logprobs else {}
        asked = {"model": model, "messages": _messages(request), "stream": False}
        return {**asked, **(request.options or {}), **logprobs}

    def streams(self, body: Json) -> bool:
        return body.get("stream") is not False

    def max_tokens(self, body: Json) -> int | None:
        """Ollama spells no limit as a negative one."""
        return max((body.get("options") or {}).get("num_predict") or 0, 0) or None

    def free_text(self, body: Json) -> bool:
        demands = [body.get(name) for name in ("tools", "format", "logprobs")]
        return not any([*demands, (body.get("options") or {}).get("stop")])

    def whole(self, body: Json) -> Json:
        return body | {"stream": False}

    def parse(self, line: bytes) -> Json | None:
        return orjson.loads(line) if line.strip() else None

    def frame(self, piece: Json) -> bytes:
        return orjson.dumps(piece) + b"\n"

    def read(self, piece: Json, into: Completion) -> None:
        message = piece.get("message") or {}
        into.model = piece.get("model") or into.model
        into.parts.append(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            arguments = call["function"].get("arguments") or {}
            into.calls[len(into.calls)] = {
                "id": call.get("id", ""),
                "name": call["function"]["name"],
                "arguments": json.dumps(arguments, ensure_ascii=False, separators=(",", ":")),
            }
        if piece.get("done"):
            into.finish = piece.get("done_reason") or "stop"
            into.logprobs = piece.get("logprobs")
            into.usage = {ours: piece.get(theirs) for ours, theirs in COUNTS.items()}

    def rewritten(self, whole: Json, text: str) -> Json:
        return whole | {"message": {"role": "assistant", "content": text}, "done_reason": "stop"}

    def as_stream(self, whole: Json, body: Json) -> list[Json]:
        first = {name: whole.get(name) for name in ("model", "created_at", "message")} | {"done": False}
        return [first, whole | {"message": {"role": "assistant", "content": ""}}]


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
