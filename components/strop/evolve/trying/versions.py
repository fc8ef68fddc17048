"""The versions that a try compares, and how each answers a request."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from strop.conversations import clipped
from strop.errors import InputError, StropError
from strop.evolve.instructions import Instructions
from strop.evolve.targets.prompt import SystemPrompt
from strop.evolve.targets.reading import read_target
from strop.evolve.trying.requests import Answered, Asked
from strop.llm import ChatModel, chat_model, resent
from strop.release import Side, git
from strop.settings import Settings
from strop.settings.chat import ChatSettings
from strop.settings.serve import LOOPBACK
from strop.store import Store

MOST_CANDIDATES = 8


@dataclass(frozen=True)
class Version:
    """What differs from the logged request. One that sets nothing is what is in use."""

    name: str
    system: str | None = None
    model: str | None = None
    url: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    answers: Path | None = None
    file: Path | None = None
    """Where `system` was read from."""

    @property
    def only_a_prompt(self) -> bool:
        return self.system is not None and not (self.model or self.url or self.options)


def candidates(
    systems: Sequence[str] = (),
    models: Sequence[str] = (),
    options: Sequence[str] = (),
    urls: Sequence[str] = (),
    answers: Sequence[Path] = (),
) -> list[Version]:
    """One for each way to combine them. An option that is given twice has two values to try."""
    if answers and (systems or models or options or urls):
        raise InputError("--answers are already made, so they cannot go with another change. Try each alone.")
    values: dict[str, list[tuple[str, Any]]] = {}
    for option in dict.fromkeys(options):
        name, value = _option(option)
        values.setdefault(name, []).append((option, value))
    axes: list[list[tuple[str, Any]]] = [
        [(system if _file(system) else clipped(system, 40), system) for system in dict.fromkeys(systems)],
        [(model, model) for model in dict.fromkeys(models)],
        [(urlsplit(url).netloc.rpartition("@")[2], url) for url in dict.fromkeys(urls)],
        *values.values(),
    ]
    found = [Version(str(path), answers=path) for path in dict.fromkeys(answers)]
    for choice in product(*(axis or [("", None)] for axis in axes)) if any(axes) else ():
        names, (system, model, url, *chosen) = zip(*choice, strict=True)
        name = ", ".join(filter(None, names))
        text, file = (None, None) if system is None else (prompt_text(system), _file(system))
        found.append(Version(name, text, model, url, dict(zip(values, chosen, strict=True)), file=file))
    if not found:
        raise InputError("Name a change to try: --system, --model, --option, --url or --answers.")
    if len(found) > MOST_CANDIDATES:
        raise InputError(f"That makes {len(found)} candidates, and one try takes {MOST_CANDIDATES}.")
    return found


def prompt_text(given: str) -> str:
    """The text in this file or, if it is plainly no file's name, itself."""
    if not (file := _file(given)):
        return given.strip()
    target = read_target(file, kind=SystemPrompt)
    return target.text(target.parts)


def committed(file: Path) -> str | None:
    """The file's text at git's HEAD, which is the old one if it was edited in place."""
    with suppress(StropError, OSError, UnicodeError):
        return (
            git.run(file.resolve().parent, "show", f"HEAD:./{file.resolve().name}")
            .removeprefix("\ufeff")
            .strip()
        )
    return None


def side(
    store: Store, version: Version, instructions: Instructions | None, key_variable: str | None = None
) -> Side[Asked, Answered]:
    """Each reply is recorded, so that nothing is asked twice. A call to a tool is an answer, and is never run."""
    chat = _elsewhere(store.settings, version.url, key_variable) if version.url else store.settings.chat

    @cache
    def model(logged: str | None) -> ChatModel:
        return chat_model(chat, version.model or (None if chat.kind == "local" else logged), store)

    def answer(asked: Asked, _: int) -> Answered:
        if version.name in asked.answers:
            return Answered(asked.answers[version.name], asked)
        if instructions:
            text = instructions.text if version.system is None else version.system
            asked = asked.saying(instructions.put(asked.messages, text))
        request = resent(
            asked.messages, asked.options, asked.protocol, changes=version.options, about=asked.about
        )
        # One at a time, so that a request which two versions share is asked once.
        with asked.turn:
            reply = model(asked.model).complete(request)
        return Answered(reply.transcript, asked, reply.tokens, reply.seconds, reply.finish == "length")

    return answer


def _file(given: str) -> Path | None:
    if not given or "\n" in given or (len(given.encode()) > 250 and "/" not in given[:50]):
        return None
    path = Path(given).expanduser()
    return path if " " not in given or re.search(r"\.\w{1,5}$", given) or os.path.isfile(path) else None  # noqa: PTH113


def _option(option: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in option.partition("="))
    if not (name and equals and value):
        raise InputError(f"Write --option as NAME=VALUE, such as temperature=0.2, and not as {option}.")
    if name in ("model", "messages", "stream"):
        raise InputError(f"{name} is not an option to try. See --model and --system.")
    try:
        return name, json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return name, value


def _elsewhere(settings: Settings, url: str, key_variable: str | None) -> ChatSettings:
    """The key of the usual server is never sent to another."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("--url takes an address such as http://127.0.0.1:8000/v1.")
    if parts.hostname in (*LOOPBACK, settings.serve.host) and parts.netloc.endswith(
        f":{settings.serve.port}"
    ):
        raise InputError(
            "--url is strop's own endpoint, where a replay would count as traffic. Name the LLM's."
        )
    if key_variable and key_variable not in os.environ:
        raise InputError(f"There is no environment variable {key_variable} to take the key from.")
    same = url.rstrip("/") == (settings.chat.url or "").rstrip("/")
    key = os.environ[key_variable] if key_variable else settings.chat.api_key if same else None
    backend = "openai" if parts.path.strip("/") else "ollama"
    return settings.changed(chat={"url": url, "backend": backend, "api_key": key}).chat
