"""OpenAI's Responses API, which strop passes on and reads for its log."""

import re
from typing import Any, Literal

from strop.llm.messages import content_text
from strop.llm.wire.completion import Completion, Json, function_call
from strop.llm.wire.dialect import Change, event

# The server's id is the front of strop's, so that it can be given back to the server with nothing remembered.
SUFFIX = re.compile(r"-strop[0-9a-f]{24}\Z")
ENDINGS = {"completed": "stop", "incomplete": "length"}
SHARED = ("model", "temperature", "top_p", "seed", "user", "metadata", "parallel_tool_calls")
# These lean on what the server remembers, or have it act by itself.
KEPT_BY_SERVER = ("previous_response_id", "conversation", "prompt", "background")


class Responses:
    path = "/v1/responses"
    protocol: Literal["openai"] = "openai"

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def as_chat(self, body: Json) -> Json:
        messages = _heading(body)
        for item in _items(body):
            _add(item, messages)
        form, choice = (body.get("text") or {}).get("format") or {}, body.get("tool_choice")
        chat = {name: body.get(name) for name in (*SHARED, *KEPT_BY_SERVER)} | {
            "messages": messages,
            "max_tokens": body.get("max_output_tokens"),
            "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
            "tools": [_nested(tool, "function") for tool in body.get("tools") or ()] or None,
            "tool_choice": _nested(choice, "function") if isinstance(choice, dict) else choice,
            "response_format": _nested(form, "json_schema") or None,
            "logprobs": bool(body.get("top_logprobs")) or None,
        }
        return {name: value for name, value in chat.items() if value is not None}

    def instructed(self, body: Json, change: Change) -> Json:
        items = _items(body)
        before = [{"role": None, **item} for item in items]
        after = change([*_heading(body), *before])
        heading, after = after[: len(after) - len(items)], after[len(after) - len(items) :]
        if after != before:
            changed = zip(items, before, after, strict=True)
            body = body | {"input": [item if old == new else new for item, old, new in changed]}
        return body | ({"instructions": heading[0]["content"]} if heading else {})

    def read(self, piece: Json, into: Completion) -> None:
        """A stream's last event holds the whole response."""
        response = piece.get("response") or piece
        if "output" not in response or not (finish := ENDINGS.get(response.get("status") or "completed")):
            return
        if "response" in piece and piece.get("type") not in ("response.completed", "response.incomplete"):
            return
        into.model, into.finish, into.ended = response.get("model") or "", finish, True
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            into.finish = "content_filter"
        usage = response.get("usage") or {}
        into.usage = {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
        }
        for item in response["output"]:
            if item.get("type") == "message":
                into.parts.append(content_text(item.get("content")))
            elif item.get("type") in ("function_call", "custom_tool_call"):
                into.add_call(item.get("call_id"), item["name"], item.get("arguments") or item.get("input"))

    def identifier(self, piece: Json, token: str) -> str:
        return f"{(piece.get('response') or piece).get('id') or 'resp'}-strop{token}"

    def marked(self, piece: Json, marks: Json) -> Json:
        if isinstance(piece.get("response"), dict):
            return piece | {"response": piece["response"] | marks}
        return piece | marks if "output" in piece else piece

    def failure(self, message: str) -> bytes:
        return event({"type": "error", "code": "server_error", "message": message, "param": None}, "error")


RESPONSES = Responses()


def servers_id(identifier: str) -> str:
    return SUFFIX.sub("", identifier)


def _heading(body: Json) -> list[Json]:
    return [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []


def _items(body: Json) -> list[Json]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _add(item: Json, messages: list[Json]) -> None:
    match item.get("type", "message"):
        case "message":
            messages.append({"role": item["role"], "content": _content(item.get("content"))})
        case "function_call" | "custom_tool_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            call = function_call(
                item.get("call_id"), item["name"], item.get("arguments") or item.get("input")
            )
            messages[-1].setdefault("tool_calls", []).append(call)
        case "function_call_output" | "custom_tool_call_output":
            result = _content(item.get("output"))
            messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": result})


def _content(content: Any) -> Any:
    if not isinstance(content, list) or all("text" in part for part in content):
        return content_text(content)
    return [_part(part) for part in content]


def _part(part: Json) -> Json:
    if part.get("image_url"):
        return {"type": "image_url", "image_url": {"url": part["image_url"]}}
    return {"type": "text", "text": part["text"]} if "text" in part else part


def _nested(flat: Json, kind: str) -> Json:
    """Chat completions keep the details of a function or a schema under its type."""
    details = {name: value for name, value in flat.items() if name != "type"}
    return {"type": kind, kind: details} if flat.get("type") == kind else flat
