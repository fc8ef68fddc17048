"""OpenAI's chat completions, which vLLM, llama.cpp, LM Studio and others speak."""

import json
import time

import orjson

from strop.llm.chat import Reply, Request
from strop.llm.messages import content_text
from strop.llm.wire.completion import Completion, Json
from strop.settings.chat import ChatSettings


class OpenAI:
    path = "/v1/chat/completions"
    media_type = "text/event-stream"
    stream_end = b"data: [DONE]\n\n"

    def request(self, settings: ChatSettings, request: Request) -> Json:
        body: Json = {
            "model": settings.model,
            "messages": list(request.messages),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.sample,
        }
        wanted: Json = {"tools": list(request.tools), "logprobs": request.logprobs}
        if request.schema:
            wanted["response_format"] = response_format(request.schema)
        return body | {name: value for name, value in wanted.items() if value}

    def resent(self, model: str, request: Request) -> Json:
        logprobs = {"logprobs": True} if request.logprobs else {}
        return {"model": model, "messages": list(request.messages), **(request.options or {}), **logprobs}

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

    def read(self, piece: Json, into: Completion) -> None:
        into.model = piece.get("model") or into.model
        into.usage = piece.get("usage") or into.usage
        for choice in piece.get("choices") or ():
            if choice.get("index"):
                continue
            whole, message = "message" in choice, choice.get("message") or choice.get("delta") or {}
            if whole and isinstance(choice.get("logprobs"), dict):
                into.logprobs = choice["logprobs"].get("content")
            into.parts.append(content_text(message.get("content")))
            for position, part in enumerate(message.get("tool_calls") or ()):
                blank = {"id": "", "name": "", "arguments": ""}
                call = into.calls.setdefault(position if whole else part.get("index", position), blank)
                call["id"] = part.get("id") or call["id"]
                for name in ("name", "arguments"):
                    more = (part.get("function") or {}).get(name) or ""
                    # Some servers give the arguments as an object.
                    call[name] += more if isinstance(more, str) else json.dumps(more)
            into.finish = choice.get("finish_reason") or ("stop" if whole else into.finish)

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


OPENAI = OpenAI()


def response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def reply_pieces(reply: Reply, model: str | None, body: Json) -> list[Json]:
    """One of strop's own replies, as a server would send it in answer to this body."""
    finish = "tool_calls" if reply.tool_calls else reply.finish
    used = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    whole = {
        "id": "chatcmpl-strop",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": reply.message, "finish_reason": finish}],
        "usage": used | {"total_tokens": reply.tokens},
    }
    return OPENAI.as_stream(whole, body) if OPENAI.streams(body) else [whole]
