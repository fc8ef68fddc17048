"""A logged request or response, in the shape of whichever API or framework wrote it."""

from typing import Any

from strop.conversations.formats.cells import BadRow, blank, decoded, first, text
from strop.conversations.formats.messages import as_messages, read_messages, said
from strop.llm import Message

OPTIONS = (
    *("tools", "tool_choice", "response_format", "temperature", "top_p", "top_k", "max_tokens"),
    *("max_completion_tokens", "stop", "seed", "reasoning_effort", "presence_penalty", "frequency_penalty"),
)
QUESTIONS = (
    "input",
    "prompt",
    "question",
    "query",
    "message",
    "text",
    "content",
    "user_input",
    "user_message",
)
REPLIES = (
    "output",
    "response",
    "answer",
    "completion",
    "text",
    "content",
    "message",
    "result",
    "output_text",
)


class NoText(BadRow):
    """An object that is no message. Only the user can say which of its fields is the text."""

    def __init__(self, column: str, value: Any) -> None:
        self.column, self.value = column, value
        self.inside = next(iter(value), "") if isinstance(value, dict) else ""
        what = f"an object with {', '.join(value)[:200]}" if isinstance(value, dict) else "a list"
        super().__init__(f"the {column} is {what}, and not a text or messages")


def read_request(value: Any) -> tuple[list[Message], dict[str, Any]]:
    """Its messages and its options."""
    if (messages := as_messages(value)) is not None:
        return messages, {}
    body = decoded(value)
    match body:
        case [[*_] as batch]:
            return read_request(batch)
        case {"args": [], "kwargs": inner} | {"args": [inner], "kwargs": {}} if not (
            body["args"] and body["kwargs"]
        ):
            return read_request(inner)
        case dict() if inner := first(body, "messages", "contents") or ("model" in body and _asked(body)):
            messages, _ = read_request(inner)
            return with_system(messages, _system(body)), options_of(body)
        case dict() if len(body) == 1 and (inner := _asked(body)):
            return read_request(inner)
    if isinstance(value, list | dict):
        raise NoText("prompt", value)
    return ([] if blank(value) else [said("user", text(value))]), {}


def read_reply(value: Any) -> list[Message]:
    if (messages := as_messages(value)) is not None:
        return messages
    body = decoded(value)
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return read_messages([{"role": "assistant"} | message | {"finish_reason": _finish(choice)}])
        case {"choices": [{"text": str(words)} as choice, *_]}:
            return read_messages([said("assistant", words) | {"finish_reason": _finish(choice)}])
        case {"candidates": [{"content": {"parts": parts}}, *_]}:
            return read_messages([{"role": "assistant", "parts": parts}])
        case {"object": "response", "output": list(items)}:
            return read_messages(items)
        case {"generations": [[{"message": inner} | {"text": inner}, *_], *_]}:
            return read_reply(inner)
        case dict() if messages := as_messages(first(body, "messages", "message")):
            return messages
    # A text that spells some other object is an answer in JSON.
    match value:
        case {"tool_calls": [_, *_]} | {"content": _, "additional_kwargs": _}:
            return read_messages([{"role": "assistant"} | value])
        case [{"type": str()}, *_]:
            return read_messages([{"role": "assistant", "content": value}])
        case dict() if len(value) == 1 and (inner := first(value, *REPLIES)) is not None:
            return read_reply(inner)
        case list() | dict():
            raise NoText("output", value)
    return [said("assistant", text(value))]


def exchange(asked: list[Message], answered: Any) -> list[Message]:
    """The request, then the reply, which some frameworks log with the request in front of it."""
    reply = [] if blank(answered) or answered in ({}, []) else read_reply(answered)
    last = max((i for i, message in enumerate(reply) if message["role"] == "user"), default=-1)
    return asked + reply[last + 1 :]


def with_system(messages: list[Message], system: Any) -> list[Message]:
    if not system or blank(system):
        return messages
    system = first(system, "parts", "content") if isinstance(system, dict) else system
    (message,) = read_messages([{"role": "system", "content": system}])
    return messages if message in messages[:2] else [message, *messages]


def options_of(body: Any) -> dict[str, Any]:
    body = decoded(body)
    if not isinstance(body, dict):
        return {}
    options = {name: decoded(body[name]) for name in OPTIONS if body.get(name) not in (None, "")}
    if tools := tools_of(options.pop("tools", None) or body.get("functions")):
        options["tools"] = tools
    return options


def tools_of(value: Any) -> list[dict[str, Any]]:
    """Tools in OpenAI's shape."""
    listed = decoded(value)
    functions = [
        tool.get("function") or tool
        for tool in map(decoded, listed if isinstance(listed, list) else ())
        if isinstance(tool, dict)
    ]
    return [
        {
            "type": "function",
            "function": {
                "name": function["name"],
                "description": function.get("description") or "",
                "parameters": decoded(first(function, "parameters", "input_schema", "inputSchema") or {}),
            },
        }
        for function in functions
        if isinstance(function, dict) and "name" in function
    ]


def _asked(body: dict[str, Any]) -> Any:
    return first(body, *QUESTIONS)


def _system(body: dict[str, Any]) -> Any:
    config = body["config"] if isinstance(body.get("config"), dict) else {}
    return first(body | config, "system", "instructions", "system_instruction", "systemInstruction")


def _finish(choice: dict[str, Any]) -> Any:
    return choice.get("finish_reason")
