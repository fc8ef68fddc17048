"""Messages, and what surrounds them in a request, as the store holds them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, cast

import zstandard

from strop.llm import Message, content_text
from strop.store import key

# Postgres refuses these in a text.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
LONGEST_NAME = 200


def storable(text: str) -> str:
    return text if text.isascii() and "\0" not in text else UNSTORABLE.sub("\ufffd", text)


def stored_name(name: str) -> str:
    """Of a user or a conversation. A long one is shortened to fit an index, and still differs from any other."""
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 16]}{key(name) % 2**64:016x}"
    return storable(name)


def message_row(message: Message) -> tuple[str, str, str | None]:
    """Its role, its text, and as JSON whatever else gives it back whole."""
    rest: dict[str, Any] = dict(message)
    text = content_text(content := message.get("content"))
    if (clean := storable(text)) == text:
        if isinstance(content, str):
            del rest["content"]
        elif isinstance(content, list):
            rest["content"] = [
                part | {"text": len(part["text"])} if part.get("text") else part for part in content
            ]
    if (role := storable(message["role"])) == message["role"]:
        del rest["role"]
    return role, clean, json.dumps(rest) if rest else None


def row_message(role: str, text: str, rest: str | None) -> Message:
    message: dict[str, Any] = {"role": role, "content": text} | (json.loads(rest) if rest else {})
    start = 0
    for part in message["content"] if isinstance(message["content"], list) else ():
        if isinstance(length := part.get("text"), int):
            part["text"], start = text[start : start + length], start + length
    return cast(Message, message)


def runs(positions: Iterable[int]) -> list[int]:
    """The first position and the length of each unbroken run, so that a long history takes two numbers."""
    found: list[int] = []
    for position in positions:
        if found and position == found[-2] + found[-1]:
            found[-1] += 1
        else:
            found += [position, 1]
    return found


def positions_in(path: Sequence[int]) -> list[int]:
    return [
        p for start, length in zip(path[::2], path[1::2], strict=True) for p in range(start, start + length)
    ]


def pack(data: bytes, like: bytes = b"") -> bytes:
    """Compressed, with whatever it shares with `like` left out. It is empty if the two are the same."""
    return b"" if data == like else zstandard.ZstdCompressor(dict_data=_dictionary(like)).compress(data)


def unpack(packed: bytes, like: bytes = b"") -> bytes:
    return zstandard.ZstdDecompressor(dict_data=_dictionary(like)).decompress(packed) if packed else like


def _dictionary(like: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(like, zstandard.DICT_TYPE_RAWCONTENT) if like else None
