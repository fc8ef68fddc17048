"""The shop's callers: 300 conversations a day, many opening with a greeting, and about 15 thumbs."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.traffic.assistant import ASKED
from benchmarks.traffic.shop import (
    INSTRUCTIONS,
    PASSAGES,
    PRODUCTS,
    SCHEMA,
    TOOLS,
    TOPICS,
    Fact,
    system_prompt,
)

Json = dict[str, Any]
FIRST_DAY = datetime(2026, 3, 2, 8, tzinfo=UTC)
GREETINGS = ("hi", "hi", "hi", "Hello", "hey there")
FOLLOW_UPS = ("Tell me more", "Tell me more", "And what else should I know?")
COMPLAINTS = (
    "That is not what your website says.",
    "It did not answer my question.",
    "Wrong figure.",
    "useless",
)
# A few products get most of the questions.
POPULARITY = [1 / rank for rank in range(1, len(PRODUCTS) + 1)]


@dataclass(frozen=True)
class Conversation:
    id: str
    user: str
    at: datetime
    product: str
    said: tuple[str, ...]
    """The caller's messages, in order."""
    options: Json
    """What else the application sends: a temperature, and often tools or a schema."""
    votes: bool
    """Whether the caller gives a thumb on the answer to their question."""


@dataclass(frozen=True)
class Exchange:
    request: Json
    message: Json
    feedback: Json | None
    """`thumb`, and perhaps `comment`."""


def conversations(
    days: int, a_day: int = 300, thumbs_a_day: float = 15, seed: int = 0
) -> Iterator[Conversation]:
    chance = random.Random(seed)
    for number in range(days * a_day):
        day, place = divmod(number, a_day)
        product = chance.choices(PRODUCTS, POPULARITY)[0]
        said = [chance.choice(GREETINGS)] if chance.random() < 0.4 else []
        said.append(chance.choice(Fact(product, chance.choice(list(TOPICS))).questions()))
        said += [chance.choice(FOLLOW_UPS)] if chance.random() < 0.25 else []
        kinds: list[Json] = [{}, {"tools": TOOLS}, {"response_format": SCHEMA}]
        options = chance.choices(kinds, [5, 3, 2])[0]
        if "tools" in options and chance.random() < 0.4:
            said.append(f"Where is my order {chance.randint(10_000, 99_999)}?")
        yield Conversation(
            id=f"chat-{seed}-{number}",
            user=f"customer-{chance.randrange(4 * a_day)}",
            at=FIRST_DAY + timedelta(days=day, hours=12 * (place + chance.random()) / a_day),
            product=product,
            said=tuple(said),
            options={"temperature": 0.7} | options,
            votes=chance.random() < thumbs_a_day / a_day,
        )


def play(
    conversation: Conversation,
    chat: Callable[[Json], Json],
    instructions: str = INSTRUCTIONS,
    model: str = "scripted",
    passages: int = PASSAGES,
) -> Iterator[Exchange]:
    """Hold the conversation with `chat`, which takes a request's body and gives the assistant's message.

    Passages are retrieved, and the clock is read, again for each of the caller's messages.
    """
    chance = random.Random(conversation.id)
    history: list[Json] = []
    for turn, text in enumerate(conversation.said):
        now = conversation.at + timedelta(seconds=40 * turn)
        system = system_prompt(instructions, now, conversation.product, chance, passages)
        history.append({"role": "user", "content": text})
        while history[-1]["role"] != "assistant":
            messages = [{"role": "system", "content": system}, *history]
            request = {"model": model, "messages": messages, "user": conversation.user} | conversation.options
            history.append(message := chat(request))
            voting = conversation.votes and text in ASKED
            yield Exchange(request, message, _feedback(text, message, chance) if voting else None)
            for call in message.get("tool_calls") or ():
                result = json.dumps({"status": chance.choice(["packed", "on its way", "delivered"])})
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def _feedback(question: str, message: Json, chance: random.Random) -> Json:
    """One caller in ten votes the wrong way."""
    right = f" {ASKED[question].figure}" in (message.get("content") or "")
    if right == (chance.random() < 0.9):
        return {"thumb": "up"}
    return {"thumb": "down"} | ({"comment": chance.choice(COMPLAINTS)} if chance.random() < 0.6 else {})
