"""A row's prompt, put together from every field that is part of it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import NoText, read_request, with_system
from strop.conversations.formats.cells import BadRow, blank, decoded
from strop.conversations.formats.columns import CONTEXTS, CONVERSATIONS, HISTORIES, QUESTIONS
from strop.conversations.formats.messages import as_messages, picture, read_messages, said
from strop.conversations.records import message_text
from strop.llm import Message, content_text

SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant): ?")
BREAKS = ("\nAssistant:", "\n", "? ", ". ", " ")


def assembled(
    parts: Mapping[str, Any], history: Sequence[Message] = ()
) -> tuple[list[Message], dict[str, Any]]:
    """Messages and options from named parts, in order. `history` is what the answers' own messages begin with."""
    messages: list[Message] = []
    earlier: list[Message] = []
    options: dict[str, Any] = {}
    texts: dict[str, str] = {}
    for name, value in parts.items():
        if name in HISTORIES and (turns := _turns(value)) is not None:
            earlier += turns
        elif name in CONTEXTS and (passages := _passages(value)):
            texts[name] = passages
        elif isinstance(value, str) and name not in CONVERSATIONS and not _spells_request(value):
            texts[name] = value
        elif name in CONVERSATIONS and isinstance(value, list) and not any(isinstance(m, str) for m in value):
            messages = _joined(messages, read_messages(value))
        elif value not in ([], {}):
            found, given = read_request(value)
            options |= given
            if isinstance(decoded(value), list | dict):
                messages = _joined(messages, found)
            else:
                texts[name] = cells.text(value)
    messages = _joined(messages, history)
    # Data sets often repeat a part, or hold the whole prompt beside its parts.
    whole = [content_text(m.get("content")) for m in messages if m["role"] != "assistant"]
    for name, piece in list(texts.items()):
        others = (v for k, v in texts.items() if k != name and ("prompt" in (k, name) or v == piece))
        if any(piece.strip() in other for other in (*whole, *others)):
            del texts[name]
    if not texts:
        return _joined(earlier, messages), options
    joined = "\n\n".join(texts.values())
    if any(m["role"] == "user" for m in messages):
        asks = messages[-1]["role"] != "user" and not texts.keys().isdisjoint(QUESTIONS)
        if not asks:
            return with_system(_joined(earlier, messages), joined), options
    return [*earlier, *messages, said("user", joined)], options


def _spells_request(cell: str) -> bool:
    body = decoded(cell)
    return bool(as_messages(body.get("messages", cell) if isinstance(body, dict) else cell))


def with_pictures(messages: list[Message], images: Any) -> list[Message]:
    """A data set lists a prompt's pictures beside it, by file name or as bytes."""
    images = decoded(images)
    parts = [picture(cells.text(image)) for image in (images if isinstance(images, list) else [images])]
    at = next((i for i, m in enumerate(messages) if m["role"] == "user"), None)
    if at is not None and parts:
        content = messages[at]["content"]
        given = content if isinstance(content, list) else [{"type": "text", "text": content}]
        messages[at] = {**messages[at], "content": [*given, *parts]}
    return messages


def parted(answers: Sequence[list[Message]]) -> tuple[list[Message], list[list[Message]]]:
    """Where answers are whole conversations: the messages that they share, and the rest of each."""
    whole = [answer for answer in answers if any(m["role"] in ("user", "system") for m in answer)]
    if not whole:
        return [], list(answers)
    cut = max(i for i, m in enumerate(whole[0]) if m["role"] in ("user", "system")) + 1
    longest = min(map(len, whole)) - 1
    # The calls and results that they share are part of the prompt too.
    for end in range(cut + 1, longest + 1):
        if whole[0][end - 1]["role"] == "tool" and all(same(a[:end], whole[0][:end]) for a in whole):
            cut = end
    if any(not same(a[:cut], whole[0][:cut]) or any(m["role"] == "user" for m in a[cut:]) for a in whole):
        raise BadRow("the conversations differ before their last answer, so they have no one prompt")
    if cut > longest:
        raise BadRow("a conversation does not end with an answer")
    return whole[0][:cut], [answer[cut:] if answer in whole else answer for answer in answers]


def shared_start(first: str, second: str) -> tuple[list[Message], list[str], str]:
    """TRL's implicit prompt, the answers, and the break between them. Answers often begin alike too."""
    differ = next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    shared = first[: min(len(first), len(second)) if differ is None else differ]
    for mark in BREAKS:
        if (at := shared.rfind(mark)) > 0:
            prompt, answers = (
                shared[: at + len(mark)],
                [t[at + len(mark) :].lstrip() for t in (first, second)],
            )
            before, *turns = SPEAKER.split(prompt)
            if mark != BREAKS[0] or before or not turns:
                return [said("user", prompt.strip())], answers, mark
            spoken = zip(turns[::2], turns[1::2], strict=True)
            messages = [said("user" if who == "Human" else "assistant", t.strip()) for who, t in spoken]
            return messages[:-1] if not messages[-1]["content"] else messages, answers, mark
    raise BadRow("there is no prompt, and chosen and rejected share no start to take one from")


def same(first: Sequence[Message], second: Sequence[Message]) -> bool:
    return first == second or [(m["role"], message_text(m)) for m in first] == [
        (m["role"], message_text(m)) for m in second
    ]


def _joined(first: Sequence[Message], second: Sequence[Message]) -> list[Message]:
    """One after the other, unless one already holds the other."""
    for short, long in ((first, second), (second, first)):
        if any(same(long[at : at + len(short)], short) for at in (0, 1, len(long) - len(short))):
            return list(long)
    return [*first, *second]


def _turns(value: Any) -> list[Message] | None:
    """Messages, or Alpaca's list of questions with their answers."""
    if (messages := as_messages(value)) is not None:
        return messages
    if not isinstance(pairs := decoded(value), list):
        return None
    if not all(isinstance(pair, list) and [type(t) for t in pair] == [str, str] for pair in pairs):
        raise NoText("prompt", value)
    return [said(role, t) for pair in pairs for role, t in zip(("user", "assistant"), pair, strict=True)]


def _passages(value: Any) -> str:
    if not isinstance(found := decoded(value), list) or as_messages(found):
        return ""
    items = [list(item.values()) if isinstance(item, dict) else [item] for item in found]
    return "\n\n".join("\n".join(cells.text(v) for v in item if not blank(v)) for item in items)
