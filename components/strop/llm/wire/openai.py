"""OpenAI's chat completions, which vLLM, llama.cpp, LM Studio and others speak."""

import time
from typing import Literal

from strop.llm.chat import Reply, Request
from strop.llm.messages import content_text
from strop.llm.wire.completion import Completion, Json, as_text
from strop.llm.wire.dialect import Change, event, piece_in
from strop.llm.wire.refusal import error_body
from strop.settings.chat import ChatSettings


class OpenAI:
    path = "/v1/chat/completions"
    protocol: Literal["openai"] = "openai"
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
        asked: Json = {"logprobs": True} if request.logprobs else {}
        asked |= {"response_format": response_format(request.schema)} if request.schema else {}
        return {"model": model, "messages": list(request.messages), **(request.options or {}), **asked}

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def as_chat(self, body: Json) -> Json:
        return body

    def instructed(self, body: Json, change: Change) -> Json:
        return body | {"messages": change(body["messages"])}

    def frame(self, piece: Json) -> bytes:
        return event(piece)

    def read(self, piece: Json, into: Completion) -> None:
        into.model = piece.get("model") or into.model
        into.usage = piece.get("usage") or into.usage
        for choice in piece.get("choices") or ():
            if choice.get("index"):
                continue
            whole = "delta" not in choice and "message" in choice
            message = choice.get("message" if whole else "delta") or {}
            if whole and isinstance(choice.get("logprobs"), dict):
                into.logprobs = choice["logprobs"].get("content")
            into.parts.append(content_text(message.get("content")))
            older = [{"function": message["function_call"]}] if message.get("function_call") else ()
            for part in message.get("tool_calls") or older:
                _read_call(part, into, whole)
            into.finish = choice.get("finish_reason") or ("stop" if whole else into.finish)

    def identifier(self, piece: Json, token: str) -> str:
        return f"chatcmpl-{token}"

    def marked(self, piece: Json, marks: Json) -> Json:
        return piece | marks if "choices" in piece else piece

    def failure(self, message: str) -> bytes:
        return event(error_body(self.path, 502, message))

    def saying(self, piece: Json, text: str) -> Json:
        """The piece with another text, and without the reasoning that led to its own."""
        said = {"role": "assistant", "content": text}
        choices = [c | {"delta" if "delta" in c else "message": said} for c in piece.get("choices") or ()]
        for choice in choices:
            choice["finish_reason"] = choice.get("finish_reason") and "stop"
        return piece | {"choices": choices}


OPENAI = OpenAI()


def _read_call(part: Json, into: Completion, whole: bool) -> None:
    """Some servers give every call the same index, or none, and some repeat its name in each chunk."""
    function, index = part.get("function") or {}, part.get("index")
    name, arguments = function.get("name") or "", as_text(function.get("arguments"))
    call = into.growing.get(index) or (into.calls[-1] if into.calls and index is None else None)
    finished = name and call and piece_in(call["arguments"].encode(errors="replace")) is not None
    other_id = call and call["id"] and part.get("id") not in (None, "", call["id"])
    if whole or not call or (name and (other_id or (finished and (arguments or not call["id"])))):
        into.add_call(part.get("id"), name, arguments, index)
    else:
        call["id"] = call["id"] or part.get("id") or ""
        call["name"] += "" if name == call["name"] else name
        call["arguments"] += arguments


def response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def reply_pieces(reply: Reply, model: str | None, body: Json) -> list[Json]:
    """One of strop's own replies, as a server would send it in answer to this body."""
    finish = "tool_calls" if reply.tool_calls else reply.finish
    used = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    whole: Json = {
        "id": "chatcmpl-strop",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": reply.message, "finish_reason": finish}],
        "usage": used | {"total_tokens": reply.tokens},
    }
    if not OPENAI.streams(body):
        return [whole]
    delta: Json = dict(reply.message)
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": i} for i, call in enumerate(calls)]
    chunk = whole | {"object": "chat.completion.chunk", "usage": None}
    pieces: list[Json] = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        pieces.append(chunk | {"choices": [], "usage": whole["usage"]})
    return pieces
