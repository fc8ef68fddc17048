"""The two chat protocols. A reply is a series of pieces: one whole completion, or the chunks of a stream.

Pieces stay the JSON that the LLM sent, so that fields strop has never heard of reach the client.
"""

from dataclasses import dataclass, field
from typing import Any

import orjson

from strop.conversations.records import content_text

Json = dict[str, Any]


@dataclass
class Answer:
    """The first choice of a reply, put together from its pieces."""

    model: str = ""
    parts: list[str] = field(default_factory=list)
    calls: dict[int, dict[str, str]] = field(default_factory=dict)
    """Tool calls by position: `id`, `name`, and `arguments` as JSON text."""
    finish: str | None = None

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def transcript(self) -> str:
        """The text, then a line for each tool call."""
        calls = [f"{call['name']}({call['arguments']})" for call in self.calls.values()]
        return "\n".join(filter(None, [self.text, *calls]))


class OpenAI:
    path = "/v1/chat/completions"
    media_type = "text/event-stream"
    stream_end = b"data: [DONE]\n\n"

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def max_tokens(self, body: Json) -> int | None:
        return body.get("max_completion_tokens") or body.get("max_tokens")

    def free_text(self, body: Json) -> bool:
        """Whether any good answer in prose would do, so that another may take the first one's place."""
        demands = ("tools", "functions", "stop", "logprobs", "logit_bias", "audio", "grammar", "json_schema")
        return (
            not any(body.get(name) for name in (*demands, "structured_outputs"))
            and not any(name.startswith("guided_") for name in body)
            and body.get("response_format") in (None, {"type": "text"})
            and body.get("n") in (None, 1)
        )

    def whole(self, body: Json) -> Json:
        return {name: value for name, value in body.items() if name not in ("stream", "stream_options")}

    def parse(self, line: bytes) -> Json | None:
        name, _, data = line.partition(b":")
        return orjson.loads(data) if name == b"data" and data.strip() != b"[DONE]" else None

    def frame(self, piece: Json) -> bytes:
        return b"data: " + orjson.dumps(piece) + b"\n\n"

    def read(self, piece: Json, answer: Answer) -> None:
        answer.model = piece.get("model") or answer.model
        for choice in piece.get("choices") or ():
            if choice.get("index"):
                continue
            message = choice.get("message") or choice.get("delta") or {}
            answer.parts.append(content_text(message.get("content")))
            for position, part in enumerate(message.get("tool_calls") or ()):
                blank = {"id": "", "name": "", "arguments": ""}
                call = answer.calls.setdefault(part.get("index", position), blank)
                call["id"] = part.get("id") or call["id"]
                for name in ("name", "arguments"):
                    call[name] += (part.get("function") or {}).get(name) or ""
            answer.finish = choice.get("finish_reason") or ("stop" if "message" in choice else answer.finish)

    def rewritten(self, whole: Json, text: str) -> Json:
        message = {"role": "assistant", "content": text}
        return whole | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    def as_stream(self, whole: Json, body: Json) -> list[Json]:
        (choice,) = whole["choices"]
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": i} for i, call in enumerate(calls)]
        chunk = whole | {"object": "chat.completion.chunk", "usage": None}
        pieces = [
            chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        ]
        if (body.get("stream_options") or {}).get("include_usage"):
            pieces.append(chunk | {"choices": [], "usage": whole.get("usage")})
        return pieces


class Ollama:
    path = "/api/chat"
    media_type = "application/x-ndjson"
    stream_end = b""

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

    def read(self, piece: Json, answer: Answer) -> None:
        message = piece.get("message") or {}
        answer.model = piece.get("model") or answer.model
        answer.parts.append(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            answer.calls[len(answer.calls)] = {
                "id": call.get("id", ""),
                "name": call["function"]["name"],
                "arguments": orjson.dumps(call["function"].get("arguments")).decode(),
            }
        if piece.get("done"):
            answer.finish = piece.get("done_reason") or "stop"

    def rewritten(self, whole: Json, text: str) -> Json:
        return whole | {"message": {"role": "assistant", "content": text}, "done_reason": "stop"}

    def as_stream(self, whole: Json, body: Json) -> list[Json]:
        first = {name: whole.get(name) for name in ("model", "created_at", "message")} | {"done": False}
        return [first, whole | {"message": {"role": "assistant", "content": ""}}]


Dialect = OpenAI | Ollama
OPENAI, OLLAMA = OpenAI(), Ollama()
