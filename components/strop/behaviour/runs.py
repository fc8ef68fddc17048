"""What an agent did on one case, as structured records."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from strop.behaviour.cases import Case
from strop.errors import ServiceError
from strop.llm.chat import Message, Reply


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]
    output: str = ""
    exit_code: int | None = None
    failed: bool = False

    @property
    def command(self) -> str:
        """The command or code that it ran or, for any other tool, its arguments."""
        code = self.arguments.get("command") or self.arguments.get("code")
        return str(code) if code else " ".join(map(str, self.arguments.values()))


@dataclass(frozen=True)
class Run:
    answer: str
    calls: tuple[Call, ...] = ()
    tokens: int = 0
    seconds: float = 0.0
    cut_off: bool = False
    """It ran out of turns or tokens before it had answered."""
    files: dict[str, str] = field(default_factory=dict)
    """The files that it wrote, by their path from the home folder."""

    @property
    def text(self) -> str:
        """Its answer or, when that is empty, its calls spelled out."""
        spelled = (
            f"{c.name}({json.dumps(c.arguments, ensure_ascii=False, sort_keys=True)})" for c in self.calls
        )
        return self.answer or "\n".join(spelled)

    @property
    def failure(self) -> str | None:
        return "it ran out of turns or tokens" if self.cut_off else None


class Runner(Protocol):
    @property
    def identity(self) -> str:
        """Names the agent and its model."""

    def run(self, case: Case, guidance: str, sample: int = 0) -> Run:
        """Run one case in isolation, with guidance added to the system text. Safe to call from many threads.

        A timeout or a broken server raises ServiceError: it says nothing about the model.
        """


def overdue(seconds: float) -> ServiceError:
    return ServiceError(f"The run took over {seconds:g} s. Raise agent.run_seconds, or lower agent.parallel.")


def assistant_message(reply: Reply) -> Message:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": _json(c.arguments)}}
        for c in reply.tool_calls
    ]
    return {"role": "assistant", "content": reply.text} | ({"tool_calls": calls} if calls else {})


def calls_in(messages: Sequence[Message]) -> tuple[Call, ...]:
    """The tool calls in OpenAI-format messages, each with its result."""
    # Some servers give every call the same id, so results are taken in order.
    results: dict[str | None, deque[Any]] = defaultdict(deque)
    for message in messages:
        if message.get("role") == "tool":
            results[message.get("tool_call_id")].append(message.get("content"))
    calls = []
    for message in messages:
        for call in message.get("tool_calls") or ():
            function, waiting = call.get("function", call), results[call.get("id")]
            arguments = function.get("arguments") or {}
            parsed = _table(arguments)
            result = (waiting.popleft() if waiting else None) or ""
            calls.append(_call(function["name"], {"raw": arguments} if parsed is None else parsed, result))
    return tuple(calls)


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


def _json(arguments: dict[str, Any]) -> str:
    """A model can write half of a surrogate pair, which nothing later could store."""
    return json.dumps(arguments, ensure_ascii=False).encode(errors="replace").decode()
