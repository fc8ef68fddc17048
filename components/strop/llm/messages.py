"""A chat message, its parts and its tool calls. It is a plain dict in OpenAI's shape, whoever wrote it."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired, Required

from pydantic import ConfigDict, Field, GetPydanticSchema, with_config
from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12.


@with_config(ConfigDict(extra="allow"))
class Part(TypedDict, total=False):
    type: Any
    text: str | None
    image_url: Any


@with_config(ConfigDict(extra="allow"))
class CalledFunction(TypedDict):
    name: str
    arguments: NotRequired[Any]
    """An object, or its JSON text."""


@with_config(ConfigDict(extra="allow"))
class ToolCall(TypedDict, total=False):
    id: Any
    type: Any
    function: CalledFunction | None


@with_config(ConfigDict(extra="allow"))
class Message(TypedDict, total=False):
    """It may hold other keys too."""

    role: Required[str]
    content: Annotated[Any, GetPydanticSchema(lambda _, schema: schema(str | list[Part] | None))]
    """Nearly always a text, and used as one. `content_text` reads a list of parts, or none, too."""
    images: list[str] | None
    """Ollama's pictures, in base64."""
    reasoning: Any
    tool_calls: list[ToolCall] | None
    tool_call_id: Any
    """The call that a `tool` message answers."""
    finish_reason: Any


Messages = Annotated[list[Message], Field(min_length=1)]


# A mined transcript's stored id is a hash of this class's repr.
@dataclass(frozen=True)
class Call:
    """A tool call as strop reads it: its arguments parsed and, once it has run, its result."""

    name: str
    arguments: dict[str, Any]
    output: str = ""
    exit_code: int | None = None
    failed: bool = False
    id: Any = field(default=None, repr=False)
    """What its result must quote, while it waits for one."""

    @property
    def command(self) -> str:
        """The command or code that it ran or, for any other tool, its arguments."""
        code = self.arguments.get("command") or self.arguments.get("code")
        return str(code) if code else " ".join(map(str, self.arguments.values()))


def content_text(content: Any) -> str:
    """The text of a message's content, which may be a list of typed parts."""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return "" if content is None else str(content)


def attachments(message: Message) -> list[tuple[str, str]]:
    """Each part that is not text, as `picture` or `other` and an identity that no protocol changes."""
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    found = [("picture", _digest(image)) for image in message.get("images") or ()]
    for part in parts:
        match part:
            case {"type": "text"}:
                pass
            case {"image_url": {"url": str(url)} | str(url)}:
                found.append(("picture", _digest(url.rpartition(";base64,")[2])))
            case _:
                found.append(("other", _digest(json.dumps(part, sort_keys=True))))
    return found


def tool_call(identifier: Any, name: str, arguments: str) -> ToolCall:
    # A model can write half of a surrogate pair, which nothing later could store.
    function = CalledFunction(name=name, arguments=arguments.encode(errors="replace").decode())
    return {"id": identifier, "type": "function", "function": function}


def asked_calls(message: Mapping[str, Any]) -> tuple[Call, ...]:
    """The calls that a message asks for."""
    return tuple(
        Call(function["name"], _arguments(function), id=call.get("id") or f"call_{i}")
        for i, call in enumerate(message.get("tool_calls") or ())
        if (function := call.get("function"))
    )


def calls_in(messages: Sequence[Message]) -> tuple[Call, ...]:
    """The calls that were made in a conversation, each with its result."""
    # Some servers give every call the same id, so results are taken in order.
    results: dict[str | None, deque[Any]] = defaultdict(deque)
    for message in messages:
        if message.get("role") == "tool":
            results[message.get("tool_call_id")].append(message.get("content"))
    calls = []
    for message in messages:
        for call in message.get("tool_calls") or ():
            function: Any = call.get("function", call)
            waiting, arguments = results[call.get("id")], function.get("arguments") or {}
            parsed = _table(arguments)
            result = (waiting.popleft() if waiting else None) or ""
            calls.append(_call(function["name"], {"raw": arguments} if parsed is None else parsed, result))
    return tuple(calls)


def _arguments(function: CalledFunction) -> dict[str, Any]:
    """Broken JSON is the model's mistake, so it is passed on as `unparsed`."""
    given = function.get("arguments") or {}
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"unparsed": given}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _call(name: str, arguments: dict[str, Any], result: Any) -> Call:
    """A result is plain text, or JSON with `output` or `content`, `exit_code` and `error`."""
    text = result if isinstance(result, str) else json.dumps(result)
    table = _table(result)
    if table is None:
        return Call(name, arguments, text, failed=text.lstrip().lower().startswith("error"))
    code = table["exit_code"] if isinstance(table.get("exit_code"), int) else None
    parts = [str(table[part] or "") for part in ("output", "content", "error") if part in table]
    output = "\n".join(filter(None, parts)) if parts else text
    return Call(
        name, arguments, output, code, bool(code or table.get("error") or table.get("success") is False)
    )


def _table(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str):
        try:
            # Hermes adds notes after the JSON.
            value, _ = json.JSONDecoder().raw_decode(value.lstrip())
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
