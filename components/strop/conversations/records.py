"""What goes into the store: a prompt, its outputs, and any labels on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from strop.llm import Message, content_text
from strop.scoring import Check
from strop.store import key

Origin = Literal["people", "checks", "judge"]
Preferred = Literal["a", "b", "tie"]
Split = Literal["train", "validation", "test"]


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    messages: tuple[Message, ...] | None = None
    group: str | None = None
    """A conversation, or any name for rows that must share a split."""
    agent: str = ""

    @classmethod
    def of(
        cls, source: str | Sequence[Mapping[str, Any]], group: str | None = None, agent: str = ""
    ) -> "Prompt":
        """From a plain text or chat messages. A lone user message is the same prompt as its text."""
        if isinstance(source, str):
            return cls(source, None, group, agent)
        messages = tuple(
            Message(role=str(m["role"]).lower(), content=content_text(m.get("content"))) for m in source
        )
        if [m["role"] for m in messages] == ["user"]:
            return cls(messages[0]["content"], None, group, agent)
        return cls(
            "\n\n".join(f"{m['role'].title()}: {m['content']}" for m in messages), messages, group, agent
        )

    def chat(self) -> list[Message]:
        return list(self.messages or [Message(role="user", content=self.text)])

    def id(self, goal_id: int) -> int:
        return key(goal_id, self.agent, self.text)


@dataclass(frozen=True, slots=True)
class Output:
    text: str
    source: str = ""
    score: float | None = None
    thumb: bool | None = None
    elo: float | None = None
    enabled: bool | None = None
    """None leaves a stored output as it is; a new one is enabled."""

    def id(self, prompt_id: int) -> int:
        return key(prompt_id, self.text)


@dataclass(frozen=True, slots=True)
class Record:
    prompt: Prompt
    outputs: tuple[Output, ...] = ()
    preferred: Preferred | None = None
    """Which of the first two outputs is better."""
    origin: Origin = "people"
    rater: str = ""
    """A named rater's later label replaces their earlier one. Nameless labels that differ are all kept."""
    evidence: bool = True
    """False for a label that may train but not test, such as one asked for by uncertainty."""
    source: str = ""
    checks: tuple[Check, ...] = ()
    """What any answer to the prompt must pass. They replace its earlier ones."""
