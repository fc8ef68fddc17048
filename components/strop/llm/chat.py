"""What strop asks of a chat model, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Message = dict[str, Any]
"""A message in OpenAI's chat format."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int | None = None
    temperature: float | None = None
    sample: int = 0
    """Tells apart requests that are otherwise the same, so that each sample is drawn and replayed alone."""
    tools: Sequence[dict[str, Any]] = ()
    logprobs: bool = False


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str
    """The answer, with any reasoning taken out."""
    finish: Literal["stop", "length"]
    prompt_tokens: int
    completion_tokens: int
    tool_calls: tuple[ToolCall, ...] = ()
    logprob: float | None = None
    """The mean log-probability of its tokens, when asked for."""
    seconds: float = 0.0
    replayed: bool = False


class ChatModel(Protocol):
    @property
    def identity(self) -> str:
        """Changes when the model behind the name does."""

    def complete(self, request: Request) -> Reply:
        """Safe to call from many threads. A broken server raises ServiceError."""
