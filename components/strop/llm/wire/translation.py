"""Serve an Ollama client from an LLM that speaks only OpenAI's protocol."""

import json
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from strop.llm.messages import content_text
from strop.llm.wire.completion import Completion, Json, function_call
from strop.llm.wire.dialect import encoded, piece_in
from strop.llm.wire.ollama import COUNTS, OLLAMA
from strop.llm.wire.openai import OPENAI, response_format
from strop.llm.wire.refusal import Refusal, complaint

SHARED_OPTIONS = (
    *("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty"),
    *("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n"),
)
IMAGE_TYPES = {"/": "jpeg", "i": "png", "R": "gif", "U": "webp"}
"""By the first letter of a picture's base64."""


def openai_request(body: Json) -> Json:
    options, stream, think = body.get("options") or {}, OLLAMA.streams(body), body.get("think")
    request = {name: options.get(name) for name in SHARED_OPTIONS} | {
        "model": body.get("model"),
        "messages": _messages(body["messages"]),
        "tools": body.get("tools") or None,
        "max_tokens": max(options.get("num_predict") or 0, 0) or None,
        "chat_template_kwargs": None if think is None else {"enable_thinking": bool(think)},
        "reasoning_effort": think if isinstance(think, str) else None,
        "response_format": _response_format(body.get("format")),
        "stream": stream,
        "stream_options": {"include_usage": True} if stream else None,
    }
    return {name: value for name, value in request.items() if value is not None}


async def ollama_lines(parts: AsyncIterator[bytes], stream: bool) -> AsyncIterator[bytes]:
    """Text goes on as it comes. Tool calls wait for the last piece, since Ollama sends them whole."""
    answer, thinking, sent = Completion(), "", 0
    lines = (line async for part in parts for line in (part.splitlines() if stream else [part]))
    async for line in lines:
        if (piece := piece_in(line)) is None:
            continue
        if piece.get("error"):
            raise Refusal(502, complaint(encoded(piece)))
        OPENAI.read(piece, answer)
        thinking += _reasoning(piece)
        if stream and ((text := "".join(answer.parts[sent:])) or thinking):
            yield OLLAMA.frame(_piece(answer, _said(text, thinking)) | {"done": False})
            thinking, sent = "", len(answer.parts)
    if not answer.parts:
        raise Refusal(502, "The LLM's reply held no answer. Check STROP_CHAT__URL.")
    message = _said("".join(answer.parts[sent:]), thinking)
    if answer.calls:
        message["tool_calls"] = [
            {"function": {"name": call["name"], "arguments": _arguments(call)}} for call in answer.calls
        ]
    counts = {theirs: answer.usage.get(ours) for ours, theirs in COUNTS.items()}
    ending = {"done": True, "done_reason": "stop" if answer.whole else "length"}
    yield OLLAMA.frame(_piece(answer, message) | ending | counts)


def loaded(body: Json) -> Json:
    """Ollama takes a request with no messages as one to load the model."""
    return _piece(Completion(body.get("model") or ""), {"content": ""}) | {
        "done": True,
        "done_reason": "load",
    }


def _reasoning(piece: Json) -> str:
    choice = (piece.get("choices") or [{}])[0]
    said = choice.get("delta") or choice.get("message") or {}
    return content_text(said.get("reasoning_content") or said.get("reasoning"))


def _said(text: str, thinking: str) -> Json:
    return {"content": text} | ({"thinking": thinking} if thinking else {})


def _piece(answer: Completion, message: Json) -> Json:
    now = datetime.now(UTC).isoformat()
    return {"model": answer.model, "created_at": now, "message": {"role": "assistant"} | message}


def _arguments(call: dict[str, str]) -> Any:
    try:
        return json.loads(call["arguments"] or "{}")
    except ValueError as error:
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
                function_call(identifier, f.get("name", ""), f.get("arguments") or {})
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
