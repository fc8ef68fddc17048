"""What goes into the store: a prompt, its outputs, and any labels on them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from strop.llm import Message, attachments, content_text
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
    conversation: int | None = None
    """The stored conversation that it is a turn of, and is deleted with."""

    @classmethod
    def of(
        cls,
        source: str | Sequence[Mapping[str, Any]],
        group: str | None = None,
        agent: str = "",
        conversation: int | None = None,
    ) -> "Prompt":
        """From a plain text or chat messages. A lone user message is the same prompt as its text."""
        if isinstance(source, str):
            return cls(source, None, group, agent, conversation)
        messages = tuple(
            Message(role=str(m["role"]).lower(), content=content_text(m.get("content"))) for m in source
        )
        if [m["role"] for m in messages] == ["user"]:
            return cls(messages[0]["content"], None, group, agent, conversation)
        return cls(
            "\n\n".join(f"{m['role'].title()}: {m['content']}" for m in messages),
            messages,
            group,
            agent,
            conversation,
        )

    def chat(self) -> list[Message]:
        return list(self.messages or [Message(role="user", content=self.text)])

    def id(self, goal_id: int) -> int:
        owner = () if self.conversation is None else (self.conversation,)
        return key(goal_id, self.agent, self.text, *owner)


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


def message_text(message: Message) -> str:
    """Its words, then a line for each picture or file and for each tool call."""
    attached = [f"[{kind} {digest[:16]}]" for kind, digest in attachments(message)]
    functions = [call.get("function") for call in message.get("tool_calls") or ()]
    calls = [
        f"{function['name']}({_spelled(function.get('arguments'))})" for function in functions if function
    ]
    return "\n".join(filter(None, [content_text(message.get("content")), *attached, *calls]))


def _spelled(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
