"""What every reader yields: a conversation, or a prompt with its answers, and what was said of them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from strop.conversations.records import Origin, Output, Preferred, Prompt, Record, message_text
from strop.llm import Message
from strop.scoring import Check


class Place(NamedTuple):
    path: Path
    row: int = 0
    """As an editor shows it; 0 for what a whole file holds."""

    def __str__(self) -> str:
        return f"{self.path}, row {self.row}" if self.row else str(self.path)

    @property
    def short(self) -> str:
        return f"{self.path}:{self.row}" if self.row else str(self.path)


@dataclass(frozen=True)
class SetAside:
    source: str
    reason: str

    def __str__(self) -> str:
        return re.sub(r":(\d+)$", r", row \1", self.source) + f": {self.reason}"


@dataclass(slots=True)
class Rating:
    """What one rater said of one answer."""

    thumb: bool | None = None
    score: float | None = None
    comment: str = ""
    rater: str = ""
    origin: Origin = "people"
    at: datetime | None = None


@dataclass(slots=True)
class Vote:
    """One rater's choice between two of an entry's answers."""

    preferred: Preferred
    rater: str = ""
    between: tuple[int, int] = (0, 1)


@dataclass(slots=True)
class Answer:
    messages: Sequence[Message]
    source: str = ""
    ratings: Sequence[Rating] = ()
    elo: float | None = None
    enabled: bool | None = None

    @property
    def text(self) -> str:
        """What the assistant said, with a line for each tool call."""
        return "\n".join(filter(None, (message_text(m) for m in self.messages if m["role"] == "assistant")))


@dataclass(slots=True)
class Entry:
    place: Place
    messages: Sequence[Message]
    """The prompt that `answers` answer or, where there are none, a whole conversation."""
    answers: Sequence[Answer] = ()
    votes: Sequence[Vote] = ()
    feedback: Mapping[int, Sequence[Rating]] = field(default_factory=dict)
    """Ratings of a conversation's replies, by position in `messages`."""
    start: int = 0
    """Messages before this are history that another entry logs, as in a log with a row for each request."""
    name: str = ""
    """The file's id for it."""
    group: str = ""
    """The conversation that it belongs to, or any name for rows that must share a split."""
    user: str = ""
    model: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The rest of the request, by OpenAI's names: `tools`, `temperature` and so on."""
    at: datetime | None = None
    errors: Sequence[str] = ()
    agent: str = ""
    source: str = ""
    origin: Origin = "people"
    checks: tuple[Check, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    """A table's row as it was read, for columns that only one command knows."""

    @property
    def replies(self) -> list[int]:
        """The positions of the replies that it logs."""
        asked = next((i for i, m in enumerate(self.messages) if m["role"] != "system"), 0)
        start = max(self.start, asked, 1)
        return [i for i in range(start, len(self.messages)) if self.messages[i]["role"] == "assistant"]

    @property
    def prompt(self) -> Prompt:
        """Which tools were offered decides which answer is right, so a prompt that has some lists them."""
        messages = list(self.messages)
        if tools := self.options.get("tools"):
            listed = json.dumps([tool["function"] for tool in tools], ensure_ascii=False, default=str)
            messages.insert(
                messages[0]["role"] == "system", {"role": "system", "content": f"Tools: {listed}"}
            )
        return Prompt.of(messages, self.group or None, self.agent)

    def records(self) -> list[Record]:
        """One for each rater of a prompt's answers."""
        plain = [Output(a.text, a.source, elo=a.elo, enabled=a.enabled) for a in self.answers]
        prompt, source = self.prompt, self.source or self.place.path.name

        occasion = f"{self.name} {self.group} {self.user} {self.at or ''}".strip()

        def record(outputs: Sequence[Output], rater: str, origin: Origin, vote: Preferred | None) -> Record:
            return Record(
                prompt, tuple(outputs), vote, origin, rater, True, source, self.checks, self.at, occasion
            )

        found = [record([plain[i] for i in v.between], v.rater, self.origin, v.preferred) for v in self.votes]
        for nth in zip_longest(*(answer.ratings for answer in self.answers)):
            outputs = [
                Output(o.text, o.source, r.score, r.thumb, o.elo, o.enabled) if r else o
                for o, r in zip(plain, nth, strict=True)
            ]
            rating = next(filter(None, nth))
            found.append(record(outputs, rating.rater, rating.origin, None))
        return found or [record(plain, "", self.origin, None)]

    @property
    def ratings(self) -> list[Rating]:
        given = (*(answer.ratings for answer in self.answers), *self.feedback.values())
        return [rating for ratings in given for rating in ratings]

    def requests(self) -> Iterator["Entry"]:
        """Itself as prompts with their answers: a conversation gives one for each reply."""
        if self.answers or not self.replies:
            yield self
            return
        for i in self.replies:
            answer = Answer(self.messages[i : i + 1], self.model, self.feedback.get(i, ()))
            yield replace(self, messages=self.messages[:i], answers=(answer,), feedback={}, start=0)


Read = Iterator[Entry | SetAside]
