"""Swap the instructions inside a request's system message, and leave the date and passages around them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from strop.llm.messages import content_text

SYSTEM_ROLES = ("system", "developer")
PLACEHOLDER = re.compile(r"(\{\{ *[\w.]+ *\}\}|\$?\{[A-Za-z_]\w*\})")

Chat = Sequence[Mapping[str, Any]]


def system_words(messages: Chat) -> str:
    return "\n\n".join(content_text(m.get("content")) for m in messages if m["role"] in SYSTEM_ROLES)


def last_said(messages: Chat) -> str:
    """The user's last words."""
    return next((content_text(m.get("content")) for m in reversed(messages) if m["role"] == "user"), "")


def swapped(messages: Chat, old: str, new: str) -> list[Any] | None:
    """The messages with `new` where `old` was, or None if no system message has `old`."""
    for i, message in enumerate(messages):
        if message["role"] in SYSTEM_ROLES and (content := _in(message.get("content"), old, new)) is not None:
            return [*messages[:i], {**message, "content": content}, *messages[i + 1 :]]
    return None


def holds(messages: Chat, texts: Iterable[str]) -> bool:
    return any(swapped(messages, text, "") for text in texts)


def under(messages: Chat, text: str, earlier: Iterable[str] = ()) -> list[Any]:
    """The messages with `text` in the place of its earlier version or, if they hold none, in front."""
    # The longest goes first, since a version often contains the one before it.
    for old in sorted({text, *earlier}, key=lambda old: (-len(old), old)):
        if found := swapped(messages, old, text):
            return list(messages) if old == text else found
    if not text:
        return list(messages)
    first, *rest = messages
    if first["role"] != "system":
        return [{"role": "system", "content": text}, *messages]
    # Many chat templates take only one system message, so the text joins the caller's own.
    return [{**first, "content": f"{text}\n\n{content_text(first.get('content'))}"}, *rest]


def _in(content: Any, old: str, new: str) -> Any:
    if isinstance(content, str):
        return _replaced(content, old, new)
    for i, part in enumerate(content or ()):
        if isinstance(part, dict) and (text := _replaced(part.get("text") or "", old, new)) is not None:
            return [*content[:i], part | {"text": text}, *content[i + 1 :]]
    return None


def _replaced(text: str, old: str, new: str) -> str | None:
    """Spacing may differ. What the application put in a placeholder of `old` goes into the same one of `new`."""
    wording, names = _pattern(old)
    if not any(wording):
        return None
    spans: list[tuple[int, int]] = []
    for i, piece in enumerate(wording):
        position = spans[-1][1] if spans else 0
        if piece is None:
            position = len(text) if i == len(names) else position
            spans.append((position, position))
        elif match := piece.search(text, position):
            spans.append(match.span())
        else:
            return None
    values = {name: text[spans[i][1] : spans[i + 1][0]].strip() for i, name in enumerate(names)}
    filled = PLACEHOLDER.sub(lambda found: values.get(_name(found[0]), found[0]), new)
    return text[: spans[0][0]] + filled + text[spans[-1][1] :]


@lru_cache(maxsize=64)
def _pattern(old: str) -> tuple[list[re.Pattern[str] | None], list[str]]:
    """The stretches of fixed wording, and the names of the placeholders between them."""
    pieces = PLACEHOLDER.split(old)
    wording = [r"\s+".join(map(re.escape, piece.split())) for piece in pieces[::2]]
    return [re.compile(words) if words else None for words in wording], [*map(_name, pieces[1::2])]


def _name(placeholder: str) -> str:
    return placeholder.strip("${} ")
