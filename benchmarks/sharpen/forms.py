"""Short notes to be turned into JSON under a schema, and a real small model's recorded answers to them."""

import gzip
import json
import random
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from strop.conversations import Prompt
from strop.llm import Message, Reply
from strop.scoring import Check
from strop.sharpen import CallerTask

RECORDING = Path(__file__).with_name("forms.json.gz")
REPLIES = TypeAdapter(dict[str, list[Reply]])
# The number of notes, and of answers to each.
SPLITS = {"train": (160, 4), "validation": (60, 8), "test": (100, 8)}
VALUES: dict[str, Any] = {
    "name": [
        "Anna",
        "Ben",
        "Carla",
        "David",
        "Elena",
        "Farid",
        "Grace",
        "Hugo",
        "Irene",
        "Jonas",
        "Karen",
        "Leo",
        "Maria",
        "Noah",
        "Olga",
        "Peter",
    ],
    "city": [
        "Paris",
        "Oslo",
        "Madrid",
        "Dublin",
        "Vienna",
        "Lisbon",
        "Cairo",
        "Tokyo",
        "Boston",
        "Sydney",
        "Rome",
        "Berlin",
    ],
    "item": [
        "chairs",
        "lamps",
        "plates",
        "towels",
        "pencils",
        "candles",
        "shirts",
        "mugs",
        "boxes",
        "blankets",
    ],
    "color": ["red", "blue", "green", "yellow", "black", "white"],
    "day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "age": range(18, 80),
    "quantity": range(2, 40),
    "guests": range(2, 13),
    "degrees": range(1, 39),
}
CHOICES = ("color", "day")
# For each kind: the fields asked for, and its notes, which also hold things that are not asked for.
KINDS = {
    "person": (
        ("name", "age", "city"),
        ("{name} is {age} years old and lives in {city}.", "In {city} I met {name}, aged {age}, on {day}."),
    ),
    "order": (
        ("item", "quantity", "color"),
        (
            "Please send {quantity} {color} {item} by {day}.",
            "{name} wants {item} in {color}, {quantity} of them.",
        ),
    ),
    "booking": (
        ("name", "day", "guests"),
        (
            "{name} booked a table for {guests} on {day}.",
            "On {day}, {guests} guests arrive from {city} with {name}.",
        ),
    ),
    "weather": (
        ("city", "day", "degrees"),
        (
            "It will be {degrees} degrees in {city} on {day}.",
            "{name} says that {day} in {city} reached {degrees} degrees.",
        ),
    ),
}


def recorded() -> dict[str, list[Reply]]:
    return REPLIES.validate_json(gzip.decompress(RECORDING.read_bytes()))


def in_note(messages: Sequence[Message], output: str) -> bool:
    """The owner's function, which has no answer key: every value is a word of the note."""
    words = re.findall(r"\w+", messages[-1]["content"].partition("\n")[0].lower())
    return all(str(value).lower() in words for value in json.loads(output).values())


def splits() -> dict[str, list[CallerTask]]:
    series = _tasks()
    return {name: list(islice(series, size)) for name, (size, _) in SPLITS.items()}


def _tasks() -> Iterator[CallerTask]:
    """An answer is right if every field is, letter case aside. The request's own schema does not show that."""
    draw, seen = random.Random(0), set()
    for number in count():
        fields, notes = list(KINDS.values())[number % len(KINDS)]
        values = {name: draw.choice(options) for name, options in VALUES.items()}
        text = f"{draw.choice(notes).format(**values)}\n\nGive the {', '.join(fields)} as JSON."
        if text not in seen:
            seen.add(text)
            schema = _object({name: _kind(name) for name in fields})
            key = Check(type="json_schema", value=_object({name: _exactly(values[name]) for name in fields}))
            form = {"type": "json_schema", "json_schema": {"name": "note", "schema": schema}}
            options = {"response_format": form, "temperature": 0.8, "max_tokens": 48}
            prompt = Prompt(text)
            yield CallerTask(prompt, (key,), group_id=number, messages=prompt.chat(), options=options)


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _kind(name: str) -> dict[str, Any]:
    if name in CHOICES:
        return {"enum": VALUES[name]}
    return {"type": "integer" if isinstance(VALUES[name], range) else "string"}


def _exactly(value: str | int) -> dict[str, Any]:
    return {"const": value} if isinstance(value, int) else {"enum": [value, value.lower(), value.title()]}
