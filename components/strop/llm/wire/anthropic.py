"""Anthropic's Messages API, which strop passes on and reads for its log."""

from typing import Any, Literal

from strop.llm.messages import content_text
from strop.llm.wire.completion import Completion, Json, function_call
from strop.llm.wire.dialect import Change, event
from strop.llm.wire.openai import response_format
from strop.llm.wire.refusal import error_body

ENDINGS = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "content_filter"}
COUNTS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
SHARED = ("model", "max_tokens", "temperature", "top_p", "top_k", "seed", "mcp_servers", "container")


class Anthropic:
    path = "/v1/messages"
    protocol: Literal["openai"] = "openai"

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def as_chat(self, body: Json) -> Json:
        system = [{"role": "system", "content": _content(body["system"])}] if body.get("system") else []
        form = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
        chat = {name: body.get(name) for name in SHARED} | {
            "messages": system + [chat for message in body["messages"] for chat in _messages(message)],
            "stop": body.get("stop_sequences"),
            "user": (body.get("metadata") or {}).get("user_id"),
            "tools": [_tool(tool) for tool in body.get("tools") or ()] or None,
            "tool_choice": _choice(body.get("tool_choice") or {}),
            "response_format": response_format(form["schema"]) if form.get("schema") else None,
        }
        return {name: value for name, value in chat.items() if value is not None}

    def instructed(self, body: Json, change: Change) -> Json:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        *system, _ = change([*system, {"role": "user", "content": ""}])
        return body | ({"system": system[0]["content"]} if system else {})

    def read(self, piece: Json, into: Completion) -> None:
        kind, delta, index = piece.get("type"), piece.get("delta") or {}, piece.get("index")
        message = piece.get("message") or piece
        into.model = message.get("model") or into.model
        usage = message.get("usage") or {}
        into.usage |= {ours: usage[theirs] for theirs, ours in COUNTS.items() if usage.get(theirs)}
        for block in [piece["content_block"]] if "content_block" in piece else message.get("content") or ():
            if block.get("type") == "text":
                into.parts.append(block.get("text") or "")
            elif block.get("type") == "tool_use":
                into.add_call(block.get("id"), block["name"], block.get("input") or None, index)
        into.parts.append(delta.get("text") or "")
        if index in into.growing:
            into.growing[index]["arguments"] += delta.get("partial_json") or ""
        if reason := delta.get("stop_reason") or message.get("stop_reason"):
            into.finish = ENDINGS.get(reason, "stop")
        into.ended = kind in ("message", "message_stop")

    def identifier(self, piece: Json, token: str) -> str:
        return f"msg_{token}"

    def marked(self, piece: Json, marks: Json) -> Json:
        if piece.get("type") == "message_start":
            return piece | {"message": piece["message"] | marks}
        return piece | marks if piece.get("type") == "message" else piece

    def failure(self, message: str) -> bytes:
        return event(error_body(self.path, 502, message), "error")


ANTHROPIC = Anthropic()


def _messages(message: Json) -> list[Json]:
    """Each tool's result is a message of its own."""
    role, blocks = message["role"], message["content"]
    if isinstance(blocks, str):
        return [{"role": role, "content": blocks}]
    results = [
        {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _content(block.get("content"))}
        for block in blocks
        if block["type"] == "tool_result"
    ]
    calls = [function_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
    said = [
        b for b in blocks if b["type"] not in ("tool_result", "tool_use", "thinking", "redacted_thinking")
    ]
    own = {"role": role, "content": _content(said)} | ({"tool_calls": calls} if calls else {})
    return [*results, own] if said or calls else results


def _content(blocks: Any) -> Any:
    if not isinstance(blocks, list):
        return content_text(blocks)
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return [_part(block) for block in blocks]


def _part(block: Json) -> Json:
    if block["type"] != "image":
        return block
    source = block["source"]
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return tool
    described = {name: tool[name] for name in ("name", "description") if name in tool}
    return {"type": "function", "function": described | {"parameters": tool["input_schema"]}}


def _choice(choice: Json) -> Any:
    if choice.get("type") == "tool":
        return {"type": "function", "function": {"name": choice["name"]}}
    return "required" if choice.get("type") == "any" else choice.get("type")
