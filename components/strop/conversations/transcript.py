"""A conversation with an agent, whatever wrote it, and what can be found wrong with one."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from strop.llm import Call, redact, redact_values


# A transcript's stored id is a hash of its turns' repr.
@dataclass(frozen=True)
class Turn:
    """A message as mining reads it: plain text, with the `tool` messages that answer it folded in."""

    role: Literal["system", "user", "assistant"]
    text: str
    calls: tuple[Call, ...] = ()
    """The tools that it called, each with its result."""


@dataclass(frozen=True)
class Transcript:
    name: str
    """Its id in its own file."""
    source: str
    turns: tuple[Turn, ...]
    cut_off: str = ""
    """Why the run was stopped short, where the format says."""
    logged: tuple[str, ...] = ()
    """Errors that the agent's own log holds for this conversation."""
    tools: tuple[dict[str, Any], ...] = ()
    """The schemas of the tools on offer, where the log has them."""
    user: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    """The rest of its last request, such as `temperature` or `response_format`."""

    @property
    def task(self) -> str:
        return next((turn.text for turn in self.turns if turn.role == "user" and turn.text.strip()), "")

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    @property
    def replies(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == "assistant"]


@dataclass(frozen=True)
class Finding:
    """One reason to think that a transcript went wrong."""

    signal: str
    weight: float
    """How sure this alone makes us, from 0 to 1."""
    category: str
    failure: str
    root_cause: str
    quote: str
    tool: str = ""


@dataclass(frozen=True)
class Failure:
    transcript: str
    category: str
    task: str
    failure: str
    root_cause: str
    quote: str
    source: str
    score: float
    signals: tuple[str, ...]
    tools: tuple[str, ...]
    """The tools that the findings point at."""


def redacted(transcript: Transcript) -> Transcript:
    def call(made: Call) -> Call:
        return replace(
            made, name=redact(made.name), arguments=redact_values(made.arguments), output=redact(made.output)
        )

    turns = tuple(replace(t, text=redact(t.text), calls=tuple(map(call, t.calls))) for t in transcript.turns)
    return replace(
        transcript, name=redact(transcript.name), turns=turns, logged=tuple(map(redact, transcript.logged))
    )


def spelled(call: Call) -> str:
    return f"{call.name}({json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)})"


def clipped(text: str, limit: int, around: int = 0) -> str:
    """One line of at most about `limit` characters, which holds the position `around`."""
    start = max(0, around - limit // 3) if len(text) > limit else 0
    line = " ".join(text[start : start + limit].split())
    return f"{'…' if start else ''}{line}{'…' if start + limit < len(text) else ''}"
