"""A conversation as it goes into the store, and a logged response as it comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from strop.conversations.packing import storable
from strop.conversations.records import ATTACHMENT, Origin, Output, Prompt, Split, message_text
from strop.llm import Message

Source = Literal["served", "imported", "mined"]
Kind = Literal["rating", "score", "preference", "correction", "comment"]
Review = Literal["", "drawn", "picked"]


@dataclass(frozen=True)
class Opinion:
    """One rater's latest word of one kind on a response. A thumb is a rating."""

    kind: Kind
    outcome: float | None
    """From 0 for bad to 1 for good. A comment alone has none."""
    comment: str = ""
    correction: str = ""
    rater: str = ""
    origin: Origin = "people"
    at: datetime | None = None
    stars: float | None = None
    """The rating from 1 to 5 that the outcome was made from. It goes to the label, and is not read back."""
    review: Review = ""
    """For a reviewer's: `drawn` at random and shown blind, or `picked`, which may train but is no evidence."""


@dataclass(frozen=True)
class Assignment:
    """What a response was served under, and so what the conversation's next turn starts from."""

    conversation: str
    """What a trial draws by. It is a guess where callers look alike, so nothing is filed by it."""
    versions: dict[str, int]
    arms: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Response:
    """How one of a conversation's messages came to be written."""

    position: int
    """The assistant's message that it gave. All before that was the request."""
    id: str = ""
    at: datetime | None = None
    model: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The request's other keys, such as `tools`, `response_format` and `temperature`."""
    protocol: str = "openai"
    finish: str = ""
    """Why it ended: the LLM's own reason, or `stopped` if the caller left."""
    seconds: float = 0.0
    feedback: tuple[Opinion, ...] = ()
    turn: Assignment = field(default_factory=lambda: Assignment("", {}, {}))
    system: tuple[Message, ...] | None = None
    """The opening system messages that the LLM got, where strop changed the caller's."""
    sharpening: str = "off"
    extra_tokens: int = 0
    template: str = ""
    """What wrote the answer, where sharpening chose among several."""
    rivals: tuple[Output, ...] = ()
    """The answers that sharpening passed over."""


@dataclass(frozen=True)
class Conversation:
    """One caller's messages. It may be a stored conversation that has grown, or one request and its answer."""

    messages: tuple[Message, ...]
    responses: tuple[Response, ...] | None = None
    """Unless they are given, each of the assistant's messages is one."""
    name: str = ""
    """What its application calls it. Without one, it is known by what was said."""
    user: str = ""
    agent: str = ""
    at: datetime | None = None
    after: str = ""
    """The id of the served response that it goes on from, where the server keeps the history."""


@dataclass(frozen=True, kw_only=True)
class Logged(Response):
    """A stored response, with the request that it answered."""

    at: datetime
    conversation: int
    user: str
    agent: str
    source: Source
    messages: tuple[Message, ...]
    """The caller's own. A picture is a part of type `attachment`, which has only its identity."""
    answer: Message
    group: int
    split: Split | None
    """None if its question is in one group and its conversation in another."""

    @property
    def sent(self) -> tuple[Message, ...]:
        """The messages as the LLM got them."""
        return self.messages if self.system is None else (*self.system, *parted(self.messages)[1])

    @property
    def prompt(self) -> Prompt:
        """Whatever is saved under this prompt is deleted with the conversation."""
        return Prompt.of(self.sent, agent=self.agent, conversation=self.conversation)

    @property
    def output(self) -> Output:
        return Output(storable(message_text(self.answer)), self.template)

    @property
    def replayable(self) -> bool:
        """Whether the request can be sent again. Pictures and files are not kept."""
        parts = (part for m in self.messages if isinstance(m.get("content"), list) for part in m["content"])
        return not any(part.get("type") == ATTACHMENT for part in parts)


def parted(messages: tuple[Message, ...]) -> tuple[tuple[Message, ...], tuple[Message, ...]]:
    """The system messages that open a request, which may change with every turn, and the rest."""
    start = next(
        (i for i, m in enumerate(messages) if m["role"] not in ("system", "developer")), len(messages)
    )
    return messages[:start], messages[start:]
