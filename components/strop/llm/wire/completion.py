"""A reply, in any protocol, is a series of pieces: one whole completion, or the chunks of a stream."""

import json
import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from strop.llm.chat import Reply
from strop.llm.messages import Message, asked_calls

Json = dict[str, Any]
CUT = ("length", "model_length", "content_filter", "abort", "error")


@dataclass
class Completion:
    """The first choice of a reply, put together from its pieces."""

    model: str = ""
    parts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    """Tool calls: `id`, `name`, and `arguments` as JSON text."""
    finish: str | None = None
    """By OpenAI's names."""
    usage: Json = field(default_factory=dict)
    """Counts of tokens, by OpenAI's names."""
    logprobs: Any = None
    ended: bool = False
    """Whether its last piece has come."""
    growing: dict[Any, Json] = field(default_factory=dict)
    """The latest call at each index of a stream."""

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def whole(self) -> bool:
        """Whether the model itself ended it."""
        return self.finish not in CUT

    @property
    def transcript(self) -> str:
        """The text, then a line for each tool call."""
        calls = [f"{call['name']}({call['arguments']})" for call in self.calls]
        return "\n".join(filter(None, [self.text, *calls]))

    @property
    def message(self) -> Message:
        message = Message(role="assistant", content=self.text)
        if self.calls:
            message["tool_calls"] = [function_call(**call) for call in self.calls]
        return message

    def reply(self, sent: int) -> Reply:
        """A server that counts no tokens is taken to use one for every four characters, `sent` or written."""
        return Reply(
            text=self.text,
            finish="stop" if self.whole else "length",
            prompt_tokens=self.usage.get("prompt_tokens") or math.ceil(sent / 4),
            completion_tokens=self.usage.get("completion_tokens") or math.ceil(len(self.transcript) / 4),
            tool_calls=asked_calls(self.message),
            logprob=fmean(token["logprob"] for token in self.logprobs) if self.logprobs else None,
        )

    def add_call(self, identifier: Any, name: str, arguments: Any, index: Any = None) -> Json:
        call = self.growing[index] = {"id": identifier or "", "name": name, "arguments": as_text(arguments)}
        self.calls.append(call)
        return call


def function_call(id: Any, name: str, arguments: Any) -> Any:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}


def as_text(arguments: Any) -> str:
    """Some protocols, and some servers, give a call's arguments as an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)
