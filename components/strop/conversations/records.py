"""What goes into the store: a prompt, its outputs, and any labels on them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, cast

from strop.conversations.packing import storable
from strop.llm import Message, attachments, content_text, tool_call
from strop.scoring import Check
from strop.store import key

Origin = Literal["people", "checks", "judge"]
Preferred = Literal["a", "b", "tie"]
Split = Literal["train", "validation", "test"]
ATTACHMENT = "attachment"


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    messages: tuple[Message, ...] | None = None
    group: str | None = None
    """A conversation, or any name for rows that must share a split."""
    agent: str = ""
    conversation: int | None = None
    """The stored conversation that it is a turn of, and is deleted with."""
    user: str = ""
    """The end user that it is deleted with, if it has no conversation. Nobody else shares it."""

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
        given = [kept(message) for message in source]
        # A logged request must take labels whatever it holds. A file's row is refused by name.
        clean = str if conversation is None else storable
        messages = tuple(_plain(message, clean) for message in given)
        if [m["role"] for m in messages] == ["user"]:
            return cls(messages[0]["content"], None, group, agent, conversation)
        text = "\n\n".join(f"{m['role'].title()}: {message_text(m)}" for m in messages)
        return cls(text, messages, group, agent, conversation)

    def chat(self) -> list[Message]:
        return list(self.messages or [Message(role="user", content=self.text)])

    def id(self, goal_id: int) -> int:
        owner = () if self.conversation is None else (self.conversation,)
        return key(goal_id, self.agent, self.text, *owner, *(("user", self.user) if self.user else ()))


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
    at: datetime | None = None
    """When the label was given, where a file says."""
    occasion: str = ""
    """What tells it from an equal nameless label in another file, such as its row's id or time."""


def stored_prompt(row: Mapping[str, Any]) -> Prompt:
    """From a row of `prompts`. Saving it again finds that row."""
    messages = row["messages"] and tuple(row["messages"])
    return Prompt(row["text"], messages, None, row["agent"], row["conversation_id"], row["end_user"])


def kept(given: Mapping[str, Any]) -> Message:
    """A message as strop keeps it: without empty fields, and with each picture or file as its identity."""
    message = {name: value for name, value in given.items() if value or value == 0}
    message |= {"role": str(given["role"]).lower(), "content": given.get("content")}
    content, pictures = message["content"], message.pop("images", ())
    if isinstance(content, list) or pictures:
        parts = content if isinstance(content, list) else [content] if content else []
        message["content"] = [*map(_part, parts), *(_part({"image_url": picture}) for picture in pictures)]
    return cast(Message, message)


def attached(message: Message) -> list[str]:
    """A few words that tell each picture or file from any other."""
    parts = kept(message)["content"] if message.get("images") else message.get("content")
    parts = map(_part, parts) if isinstance(parts, list) else ()
    return [f"[{p['kind']} {p['digest'][:16]}]" for p in parts if p.get("type") == ATTACHMENT]


def message_text(message: Message) -> str:
    """Its words, then a line for each picture or file and for each tool call."""
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in _calls(message, str)]
    return "\n".join(filter(None, [content_text(message.get("content")), *attached(message), *calls]))


def _part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, dict) and (
        isinstance(part.get("text"), str) or part.keys() == {"type", "kind", "digest"}
    ):
        return part
    found = attachments({"role": "user", "content": [part]})
    return (
        {"type": ATTACHMENT, "kind": found[0][0], "digest": found[0][1]}
        if found
        else {"type": "text", "text": ""}
    )


def _plain(message: Message, clean: Callable[[str], str]) -> Message:
    """With a text for content, and no keys but those that tie a tool's result to its call."""
    words = "\n".join(filter(None, [content_text(message.get("content")), *attached(message)]))
    plain = Message(role=clean(message["role"]), content=clean(words))
    if calls := _calls(message, clean):
        plain["tool_calls"] = calls
    if message.get("tool_call_id"):
        plain["tool_call_id"] = clean(str(message["tool_call_id"]))
    return plain


def _calls(message: Message, clean: Callable[[str], str]) -> list[Any]:
    calls = []
    for i, call in enumerate(message.get("tool_calls") or ()):
        if function := call.get("function"):
            given = function.get("arguments") or {}
            arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
            name = clean(str(function.get("name", "")))
            calls.append(tool_call(clean(str(call.get("id") or f"call_{i}")), name, clean(arguments)))
    return calls
