"""Messages as a reader wants them: what is new in each turn, with the long parts folded away."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from strop.conversations import Logged, Prompt, parted
from strop.llm import Message

START, END = 260, 200
WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\u3040-\u9fff]{3,}")
FEWEST_PASSAGES = 4


class Folded(NamedTuple):
    start: str
    middle: str = ""
    end: str = ""


@dataclass(frozen=True)
class Transcript:
    system: str
    earlier: list[Message]
    latest: list[Message]
    """From the user's last message on."""


@dataclass(frozen=True)
class Turn:
    number: int
    """From 1."""
    asked: list[Message]
    """What the request has beyond the answers before it."""
    again: bool
    """Whether the request only repeats the one before."""
    response: Logged


def said(messages: Sequence[Message]) -> list[Message]:
    """Each with a text for content, and its tool calls in one shape."""
    return Prompt.of(messages, conversation=0).chat() if messages else []


def opening_text(messages: Sequence[Message]) -> str:
    """Of the system messages that open a request."""
    return "\n\n".join(str(message["content"]) for message in said(parted(tuple(messages))[0]))


def transcript(messages: Sequence[Message]) -> Transcript:
    rest = said(parted(tuple(messages))[1])
    last = max((i for i, message in enumerate(rest) if message["role"] == "user"), default=0)
    return Transcript(opening_text(messages), rest[:last], rest[last:])


def nearest_passage(messages: Sequence[Message]) -> tuple[str, list[str]]:
    """The paragraph of a long system text that has most of the user's rarer words, and those words.

    It is shown before a vote, so neither the answers nor the reward model have a say in it.
    """
    passages = [part.strip() for part in opening_text(messages).split("\n\n") if part.strip()]
    asked = " ".join([str(m["content"]) for m in said(messages) if m["role"] == "user"][-2:])
    wanted = set(WORD.findall(asked.lower()))
    shared = [wanted.intersection(WORD.findall(passage.lower())) for passage in passages]
    counts = Counter(word for words in shared for word in words)
    weights = [sum(math.log(len(passages) / counts[word]) for word in words) for words in shared]
    if len(passages) < FEWEST_PASSAGES or max(weights) < math.log(2):
        return "", []
    best = weights.index(max(weights))
    return passages[best], [word for word in shared[best] if 2 * counts[word] <= len(passages)]


def turns(responses: Sequence[Logged]) -> list[Turn]:
    """An application may trim its history, or ask again after an edit, so each request is read from its end."""
    found: list[Turn] = []
    answers: list[Message] = []
    for response in responses:
        history = parted(response.messages)[1]
        again = bool(found) and history == parted(found[-1].response.messages)[1]
        found.append(Turn(len(found) + 1, [] if again else _after(history, answers), again, response))
        answers += said([response.answer])
    return found


def unanswered(messages: Sequence[Message], before: Sequence[Turn]) -> list[Message]:
    """What a conversation has after its last logged answer."""
    return _after(parted(tuple(messages))[1], said([turn.response.answer for turn in before]))


def folded(text: str) -> Folded:
    """A long message often ends in its question, so both of its ends stay in view."""
    if len(text) < 2 * (START + END):
        return Folded(text)
    first = next((at for gap in "\n " if (at := text.rfind(gap, START // 2, START)) > 0), START)
    last = next((at for gap in "\n " if (at := text.find(gap, -END, -END // 4)) > 0), len(text) - END)
    return Folded(text[:first].rstrip(), text[first:last].strip(), text[last:].lstrip())


def _after(messages: Sequence[Message], answers: list[Message]) -> list[Message]:
    """Those after the last that is one of these answers."""
    for i in reversed(range(len(messages))):
        if messages[i]["role"] == "assistant" and said([messages[i]])[0] in reversed(answers):
            return list(messages[i + 1 :])
    return list(messages)
