"""Turn chat messages into a transcript, whether in OpenAI's, Anthropic's or ShareGPT's spelling."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, cast

from strop.conversations.transcript import Transcript, Turn
from strop.llm import Message, calls_in, content_text

ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "ai", "bot", "bard", "bing", "function_call"),
    "tool": ("tool", "function", "observation", "tool_response", "function_response"),
}
ROLE_OF = {spelling: role for role, spellings in ROLES.items() for spelling in spellings}
OUT_OF_TURNS = "You've reached the maximum number of tool-calling iterations"


def transcript(name: str, source: str, written: Sequence[Any], logged: Sequence[str] = ()) -> Transcript:
    """Raises ValueError, with the reason, if these are not the messages of a conversation."""
    try:
        messages = [message for each in written for message in _openai(lowered(each))]
        calls = iter(calls_in(messages))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("a message or one of its tool calls is malformed") from error
    turns = tuple(
        Turn(cast(Any, m["role"]), m["content"], tuple(islice(calls, len(m["tool_calls"] or ()))))
        for m in messages
        if m["role"] != "tool"
    )
    if not any(turn.role != "system" for turn in turns):
        raise ValueError("it has no messages")
    if any(turn.text.startswith(OUT_OF_TURNS) for turn in turns):
        cut_off = "its limit on turns"
    else:
        cut_off = (
            "its limit on tokens" if messages[-1].get("finish_reason") in ("length", "max_tokens") else ""
        )
    return Transcript(name, source, turns, cut_off, tuple(logged))


def lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in fields.items()}


def _openai(message: dict[str, Any]) -> Iterator[Message]:
    speaker = str(message.get("role") or message.get("from") or "").strip().lower()
    if speaker not in ROLE_OF:
        raise ValueError(f"a message has {'an unknown' if speaker else 'no'} role")
    role, content = ROLE_OF[speaker], message.get("content", message.get("value"))
    text = json.dumps(content) if isinstance(content, dict) else content_text(content)
    if role == "tool":
        for result in _tagged("tool_response", text) or [text]:
            yield {"role": role, "content": result, "tool_call_id": message.get("tool_call_id")}
        return
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    results = [_result(block) for block in blocks if block.get("type") == "tool_result"]
    yield from results
    calls = [*(message.get("tool_calls") or ()), *filter(None, [message.get("function_call")])]
    calls += [
        block | {"arguments": block.get("input")} for block in blocks if block.get("type") == "tool_use"
    ]
    if "from" in message and role == "assistant":
        calls += map(_written_call, [text] if speaker == "function_call" else _tagged("tool_call", text))
        text = (
            "" if speaker == "function_call" else re.sub(r"<(tool_call|think)>.*?</\1>", "", text, flags=re.S)
        )
    if not all(isinstance(call.get("function", call)["name"], str) for call in calls):
        raise ValueError("a tool call has no name")
    if text.strip() or not results:
        finish = message.get("finish_reason") or message.get("stop_reason")
        yield {"role": role, "content": text, "tool_calls": calls, "finish_reason": finish}


def _result(block: dict[str, Any]) -> Message:
    text = content_text(block.get("content"))
    result = {"error": text or "failed"} if block.get("is_error") else {"output": text, "exit_code": 0}
    return {"role": "tool", "content": result, "tool_call_id": block.get("tool_use_id")}


def _tagged(tag: str, text: str) -> list[str]:
    return re.findall(rf"<{tag}>\s*(.*?)\s*</{tag}>", text, re.S)


def _written_call(text: str) -> dict[str, Any]:
    try:
        return json.loads(text) | {"id": None}
    except json.JSONDecodeError as error:
        raise ValueError("a tool call is not JSON") from error
