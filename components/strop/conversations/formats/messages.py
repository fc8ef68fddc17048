"""Chat messages in any maker's spelling, as strop's own: text, pictures, tool calls and their results."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

from strop.conversations.formats.cells import BadRow, decoded, first, text
from strop.llm import Message, ToolCall, tool_call

ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human", "prompter", "customer"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "ai", "bot", "chatbot", "bard", "bing"),
    "tool": ("tool", "function", "observation", "tool_response", "function_response", "ipython"),
}
ROLE_OF = {spelling: role for role, spellings in ROLES.items() for spelling in spellings}
SPEAKER = ("role", "from", "speaker", "author", "sender")
CONTENT = ("content", "value", "parts", "blocks", "text", "message")
TEXTS = (None, "text", "input_text", "output_text", "refusal")
THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "summary_text", "step-start")
CALLS = ("tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call", "local_shell_call")
RESULTS = (
    *("tool_result", "tool-result", "tool_call_response"),
    *("function_call_output", "custom_tool_call_output", "local_shell_call_output"),
)
KINDS = frozenset((*TEXTS, *THOUGHTS, *CALLS, *RESULTS))
FILE_KEYS = ("mime_type", "mimeType", "media_type", "modality")
# Gemini and Bedrock name a part by its only key.
KEYED = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "tool_use"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
    **dict.fromkeys(("thought", "reasoningContent"), "thinking"),
}
SPELLED_MESSAGES = re.compile(r"""\s*(?:\[\s*)?\{\s*["'](?:role|from|content|value)["']\s*:""", re.I)
MALFORMED = "a message or one of its tool calls is malformed"


def said(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def as_messages(value: Any) -> list[Message] | None:
    """The messages that a cell holds, or None if it holds something else."""
    found = decoded(value)
    items = found if isinstance(found, list) else [found]
    if isinstance(found, str):
        if SPELLED_MESSAGES.match(found) and re.search(r"""["'](?:user|human)["']""", found[:9999]):
            raise BadRow("it holds messages that are cut short, or are not valid JSON")
        return None
    if not any(isinstance(item, dict) and is_message(item) for item in items):
        return None
    return read_messages(items)


def is_message(item: dict[str, Any]) -> bool:
    """An answer may be JSON with a `role` of its own, so a message has a known speaker and says something."""
    item = _unwrapped(item)
    if item.get("type") in (*CALLS, *RESULTS):
        return "call_id" in item
    speaker = _speaker(item)
    says = any(name in item for name in (*CONTENT, "tool_calls", "function_call"))
    return says and (speaker in ROLE_OF or speaker == "function_call")


def read_messages(written: Sequence[Any]) -> list[Message]:
    found: list[Message] = []
    try:
        for each in written:
            for message in _read(_unwrapped(each)):
                # Some logs give each of one reply's calls a message of its own.
                only_calls = "tool_calls" in message and not message["content"]
                if only_calls and found and found[-1]["role"] == "assistant":
                    calls = [*(found[-1].get("tool_calls") or ()), *(message["tool_calls"] or ())]
                    found[-1] = {**found[-1], **message, "content": found[-1]["content"], "tool_calls": calls}
                else:
                    found.append(message)
    except (AttributeError, KeyError, TypeError) as error:
        raise BadRow(MALFORMED) from error
    return found


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    if "role" in item and "content" in item:
        return item
    match item:  # LangChain's two ways to save a message.
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(inner)} | {
            "type": str(kind),
            "data": dict(inner),
        }:
            return {"type": kind} | inner
    return {str(name).strip().lower(): value for name, value in item.items()}


def _speaker(item: dict[str, Any]) -> str:
    speaker = item.get("role") or first(item, *SPEAKER, "type")
    return str(speaker or "").strip().lower().removesuffix("chunk").removesuffix("message")


def _read(item: dict[str, Any]) -> Iterator[Message]:
    kind, speaker = item.get("type"), _speaker(item)
    if kind in RESULTS:
        yield _result(item)
    elif kind in CALLS:
        yield {"role": "assistant", "content": "", "tool_calls": [_call(item)]}
    elif speaker == "function_call":
        yield {"role": "assistant", "content": "", "tool_calls": _written_calls(first(item, *CONTENT))}
    elif speaker in ROLE_OF:
        yield from _spoken(ROLE_OF[speaker], item)
    elif speaker not in ("session_meta", "reasoning", "web_search_call"):
        raise BadRow(f"a message has {'an unknown' if speaker else 'no'} role")


def _spoken(role: str, item: dict[str, Any]) -> Iterator[Message]:
    content = item.get("content") or first(item, *CONTENT, "refusal")
    if content is None and role != "assistant" and not any(name in item for name in CONTENT):
        raise BadRow(f"a message has no content, only {', '.join(item)[:200]}")
    if role == "tool" and not (isinstance(content, list) and any(_kind(p) in RESULTS for p in content)):
        tagged = _tagged("tool_response", content) if isinstance(content, str) else []
        for result in tagged or [content]:
            yield _result(item | {"content": result})
        return
    calls = [_call(call) for call in decoded(item.get("tool_calls") or ())]
    if item.get("function_call"):
        calls.append(_call(item["function_call"]))
    results: list[Message] = []
    attached: list[Any] = []
    if isinstance(content, list | dict):
        content = _parts(content if isinstance(content, list) else [content], role, calls, results, attached)
    content = "" if content is None else text(content)
    if "from" in item and role == "assistant" and "<tool_call>" in content:
        calls += [call for each in _tagged("tool_call", content) for call in _written_calls(each)]
        content = re.sub(r"<tool_call>.*?</tool_call>", "", content, flags=re.S).strip()
    yield from results
    if results and not content.strip() and not calls:
        return
    message: Message = {"role": role, "content": content}
    if attached:
        message["content"] = [{"type": "text", "text": content}, *attached]
    if item.get("images"):
        message["images"] = [image for image in item["images"] if isinstance(image, str)]
    if calls:
        message["tool_calls"] = calls
    if finish := item.get("finish_reason") or item.get("stop_reason"):
        message["finish_reason"] = finish
    yield message


def _kind(part: Any) -> Any:
    if not isinstance(part, dict):
        return None
    if (kind := part.get("type")) and kind not in KINDS:
        # A part of another kind that has words, and is no file, is text.
        worded = isinstance(first(part, "text", "content"), str) and part.keys().isdisjoint(FILE_KEYS)
        return spelled if (spelled := str(kind).strip().lower()) in KINDS or not worded else "text"
    return kind or next((KEYED[name] for name in KEYED if part.get(name)), part.get("block_type"))


def _parts(parts: list[Any], role: str, calls: list[Any], results: list[Any], attached: list[Any]) -> str:
    """The text of the parts. The others go to the list of their kind."""
    whole = ""
    for part in parts:
        part = _passage(part)
        kind = _kind(part)
        if kind in CALLS or kind in RESULTS:
            inner = next((part[name] for name in KEYED if isinstance(part.get(name), dict)), part)
            calls.append(_call(inner)) if kind in CALLS else results.append(_result(inner))
        elif kind in TEXTS:
            piece = part if isinstance(part, str) else first(part, "text", "content", "refusal")
            if piece is None and first(part, "inline_data", "inlineData", "file_data", "fileData", "image"):
                attached.append({"type": "file"} | part)
            elif isinstance(piece, list | dict) or (piece is None and not {"text", "content"} & set(part)):
                raise BadRow(f"a message's content is an object with {', '.join(part)[:200]}, and no text")
            elif piece is not None:
                # A reply is cut into parts anywhere. A person's parts are separate things.
                apart = role != "assistant" and whole[-1:].strip() and text(piece)[:1].strip()
                whole += "\n" * bool(apart) + text(piece)
        elif kind not in THOUGHTS:
            attached.append(_attachment(part))
    return whole


def _passage(part: Any) -> Any:
    """Anthropic's parts that hold a document's own words."""
    match part:
        case {"type": "document", "source": {"type": "text", "data": str(words)}}:
            return words
        case {"type": "search_result", "content": [*inner]} | {
            "type": "document",
            "source": {"content": [*inner]},
        }:
            return "\n".join(each.get("text", "") for each in inner)
    return part


def _attachment(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"source": {"media_type": str(media), "data": str(data)}, "type": "image"}:
            return picture(f"data:{media};base64,{data}")
        case {"image_url": {"url": str(url)} | str(url)} | {"type": "image", "source": {"url": str(url)}}:
            return picture(url)
    return {name: value for name, value in part.items() if value is not None}


def picture(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def _call(call: dict[str, Any]) -> ToolCall:
    function = call.get("function") or call
    name = first(function, "name", "toolName") or (call.get("type") == "local_shell_call" and "shell")
    if not isinstance(name, str):
        raise BadRow("a tool call has no name")
    arguments = first(function, "arguments", "args", "input", "parameters", "action") or {}
    if call.get("type") == "custom_tool_call":
        arguments = {"input": arguments}
    identifier = first(call, "call_id", "toolCallId", "toolUseId", "id")
    return tool_call(identifier, name, arguments if isinstance(arguments, str) else _json(arguments))


def _result(item: dict[str, Any]) -> Message:
    """`is_error` and `exit_code` are kept where the format gives them."""
    result = first(item, "content", "output", "response", "result")
    if isinstance(result, list) and all(_kind(part) in ("text", "input_text", "image") for part in result):
        result = "".join(first(part, "text", "content") or "" for part in result)
    found = {
        "role": "tool",
        "content": "" if result is None else result if isinstance(result, str) else _json(result),
        "tool_call_id": first(item, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId"),
    }
    if item.get("type") == "tool_call_response":
        found["tool_call_id"] = item.get("id")
    if item.get("type") == "tool_result" or item.get("is_error"):
        found["is_error"] = bool(item.get("is_error"))
    return cast(Message, found | {name: item[name] for name in ("exit_code",) if name in item})


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _tagged(tag: str, written: str) -> list[str]:
    return [piece.partition(f"</{tag}>")[0].strip() for piece in written.split(f"<{tag}>")[1:]]


def _written_calls(written: Any) -> list[ToolCall]:
    calls = decoded(written)
    if isinstance(calls, str):
        raise BadRow("a tool call is not JSON")
    return [_call(call | {"id": None}) for call in (calls if isinstance(calls, list) else [calls])]
