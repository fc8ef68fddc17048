"""What strop asks of a chat model, and what it gets back."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from strop.errors import InputError, StropError
from strop.llm.messages import Call, Message, tool_call

ChatApi = Literal["openai", "ollama"]


class PromptTooLong(InputError):
    """The model cannot read all of this prompt. Other prompts may be fine."""


class Cancelled(StropError):
    """The caller no longer wanted the reply, and its generation was stopped."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Mapping[str, Any]]
    max_tokens: int | None = None
    temperature: float | None = None
    sample: int = 0
    """Tells apart requests that are otherwise the same, so that each sample is drawn and replayed alone."""
    tools: Sequence[dict[str, Any]] = ()
    logprobs: bool = False
    about: str | None = None
    """The user's prompt, whose deletion also deletes the recorded reply. By default, the last message."""
    cancelled: Callable[[], bool] | None = None
    """Polled while waiting. Once it is true, the generation stops and `complete` raises Cancelled."""
    schema: dict[str, Any] | None = None
    """What `in_structure` asks a server to hold the reply to."""
    options: Mapping[str, Any] | None = None
    """Set by `resent`: the rest of a caller's body. A server gets these and the messages, and nothing else."""
    protocol: ChatApi = "openai"
    """The one that `options` are written in."""


@dataclass(frozen=True)
class Reply:
    text: str
    """The answer, with any reasoning taken out."""
    finish: Literal["stop", "length"]
    """`length` if it was cut short, by a limit or by a content filter."""
    prompt_tokens: int
    completion_tokens: int
    tool_calls: tuple[Call, ...] = ()
    logprob: float | None = None
    """The mean log-probability of its tokens, when asked for."""
    seconds: float = 0.0
    replayed: bool = False

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def transcript(self) -> str:
        """The text, then a line for each tool call."""
        calls = [f"{c.name}({json.dumps(c.arguments, ensure_ascii=False)})" for c in self.tool_calls]
        return "\n".join(filter(None, [self.text, *calls]))

    @property
    def message(self) -> Message:
        message = Message(role="assistant", content=self.text)
        if self.tool_calls:
            message["tool_calls"] = [
                tool_call(c.id, c.name, json.dumps(c.arguments, ensure_ascii=False)) for c in self.tool_calls
            ]
        return message


class ChatModel(Protocol):
    @property
    def identity(self) -> str:
        """Changes when the model behind the name does."""

    @property
    def concurrency(self) -> int:
        """How many requests it works on at once."""

    def complete(self, request: Request) -> Reply:
        """Safe to call from many threads. A broken server raises ServiceError."""


class ChatBackend(Protocol):
    """One way of reaching a model. Its requests have every limit filled in."""

    def fingerprint(self) -> str: ...

    def submit(self, request: Request) -> Future[Reply]:
        """Cancelling the future stops the generation."""
