"""Serve an Ollama client from an LLM that speaks only OpenAI's protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any

import orjson

from strop.llm.messages import tool_call
from strop.llm.wire.completion import Completion, Json
from strop.llm.wire.ollama import COUNTS, OLLAMA
from strop.llm.wire.openai import OPENAI, response_format
from strop.llm.wire.refusal import Refusal

SHARED_OPTIONS = ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty")
IMAGE_TYPES = {"/": "jpeg", "i": "png", "R": "gif", "U": "webp"}
"""By the first letter of a picture's base64."""


def openai_request(body: Json) -> Json:
    options, stream = body.get("options") or {}, OLLAMA.streams(body)
    request = {name: options.get(name) for name in SHARED_OPTIONS} | {
        "model": body.get("model"),
        "messages": _messages(body["messages"]),
        "tools": body.get("tools") or None,
        "max_tokens": OLLAMA.max_tokens(body),
        "response_format": _response_format(body.get("format")),
        "stream": stream,
        "stream_options": {"include_usage": True} if stream else None,
    }
    return {name: value for name, value in request.items() if value is not None}


async def ollama_pieces(pieces: AsyncGenerator[Json, None], stream: bool) -> AsyncGenerator[Json, None]:
    """Text goes on as it comes. Tool calls wait for the last piece, since Ollama sends them whole."""
    answer, sent = Completion(), 0
    async with aclosing(pieces):
        async for piece in pieces:
            OPENAI.read(piece, answer)
            if stream and (text := "".join(answer.parts[sent:])):
                sent = len(answer.parts)
                yield _piece(answer, {"content": text}) | {"done": False}
    if answer.finish is None:
        return
    message: Json = {"content": "".join(answer.parts[sent:])}
    if answer.calls:
        message["tool_calls"] = [
            {"function": {"name": call["name"], "arguments": _arguments(call)}}
            for call in answer.calls.values()
        ]
    yield _piece(answer, message) | {
        "done": True,
        "done_reason": "length" if answer.finish == "length" else "stop",
        **{theirs: answer.usage.get(ours) for ours, theirs in COUNTS.items()},
    }


def _piece(answer: Completion, message: Json) -> Json:
    now = datetime.now(UTC).isoformat()
    return {"model": answer.model, "created_at": now, "message": {"role": "assistant"} | message}


def _arguments(call: dict[str, str]) -> Any:
    try:
        return orjson.loads(call["arguments"] or "{}")
    except orjson.JSONDecodeError as error:
        raise Refusal(502, f"The LLM called {call['name']} with arguments that are not JSON.") from error


def _messages(messages: list[Json]) -> list[Json]:
    """OpenAI joins a tool's result to its call by an id. Ollama does it by their order."""
    translated = []
    unanswered: list[str] = []
    for i, message in enumerate(messages):
        new = {"role": message["role"], "content": message.get("content") or ""}
        if images := message.get("images"):
            urls = [f"data:image/{IMAGE_TYPES.get(image[:1], 'png')};base64,{image}" for image in images]
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            new["content"] = [{"type": "text", "text": new["content"]}, *pictures]
        if calls := message.get("tool_calls"):
            unanswered = [f"call_{i}_{j}" for j in range(len(calls))]
            functions = [call.get("function") or {} for call in calls]
            new["tool_calls"] = [
                tool_call(identifier, f.get("name", ""), orjson.dumps(f.get("arguments") or {}).decode())
                for identifier, f in zip(unanswered, functions, strict=True)
            ]
        if message["role"] == "tool" and unanswered:
            new["tool_call_id"] = unanswered.pop(0)
        translated.append(new)
    return translated


def _response_format(wanted: str | Json | None) -> Json | None:
    if isinstance(wanted, dict):
        return response_format(wanted)
    return {"type": "json_object"} if wanted else None
