"""What strop asks of a chat model, and what it gets back."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from strop.errors import InputError, StropError

Message = dict[str, Any]
"""A message in OpenAI's chat format."""


class PromptTooLong(InputError):
    """The model cannot read all of this prompt. Other prompts may be fine."""


class Cancelled(StropError):
    """The caller no longer wanted the reply, and its generation was stopped."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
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

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class ChatModel(Protocol):
    @property
    def identity(self) -> str:
        """Changes when the model behind the name does."""

    @property
    def concurrency(self) -> int:
        """How many requests it works on at once."""

    def complete(self, request: Request) -> Reply:
        """Safe to call from many threads. A broken server raises ServiceError."""


class Backend(Protocol):
    """One way of reaching a model. Its requests have every limit filled in."""

    def fingerprint(self) -> str: ...

    def submit(self, request: Request) -> Future[Reply]:
        """Cancelling the future stops the generation."""


def without_reasoning(text: str) -> str:
    """What follows the reasoning, whose opening tag may be in the prompt. Nothing, if it never ends."""
    answer = re.split(r"</think(?:ing)?>", text)[-1]
    return "" if re.match(r"\s*<think(?:ing)?>", answer) else answer.strip()
