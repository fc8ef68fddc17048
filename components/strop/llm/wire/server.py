"""A chat model on a server. Requests are retried where that can help, and hung up when cancelled."""

import asyncio
import json
import math
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean
from typing import Any, TypeVar

import aiohttp
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from strop.errors import ServiceError
from strop.llm.chat import PromptTooLong, Reply, Request
from strop.llm.messages import asked_calls, content_text
from strop.llm.wire.completion import Completion, Json
from strop.llm.wire.ollama import OLLAMA, Ollama
from strop.llm.wire.openai import OPENAI, OpenAI
from strop.settings.chat import ChatSettings

T = TypeVar("T")
Dialect = OpenAI | Ollama
TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|too long", re.IGNORECASE)
SMALLEST_CONTEXT = 512


class Refused(ServiceError):
    """The server understood and said no, so trying again cannot help."""


@dataclass(frozen=True)
class Remote:
    settings: ChatSettings

    def fingerprint(self) -> str:
        return self._digest() if self.settings.kind == "ollama" else self._listing()

    def submit(self, request: Request) -> Future[Reply]:
        dialect: Dialect = OLLAMA if self.settings.kind == "ollama" else OPENAI
        body = dialect.request(self.settings, request)
        return self._ask(dialect.path, body, partial(self._reply, dialect, request))

    def _ask(self, path: str, body: Any, read: Callable[[Any], T]) -> Future[T]:
        """POST the body, or GET without one, and `read` the answer."""
        asking = _call(self.settings, address(self.settings, path), body, read)
        return asyncio.run_coroutine_threadsafe(asking, _loop())

    def _digest(self) -> str:
        digests = self._ask(
            "/api/tags", None, lambda body: {m["name"].lower(): m["digest"] for m in body["models"]}
        ).result()
        name = self.settings.model.lower()
        if digest := digests.get(name) or digests.get(f"{name}:latest"):
            return digest
        raise ServiceError(f"Ollama has no model {name}. Run `ollama pull {name}`, or set STROP_CHAT__MODEL.")

    def _listing(self) -> str:
        try:
            models = self._ask("/v1/models", None, lambda body: list(body["data"])).result()
        except Refused:  # The listing is optional.
            models = []
        name = self.settings.model
        entry = next((m for m in models if m.get("id") in (name, f"{name}:latest")), None)
        # A server with one model, such as llama.cpp's, answers to any name.
        entry = dict(entry or (models[0] if len(models) == 1 else {}))
        # vLLM and llama.cpp fill these with random ids and the time of the request.
        entry.pop("permission", None)
        if abs((entry.get("created") or 0) - time.time()) < 5:
            del entry["created"]
        return json.dumps([self.settings.address, entry], sort_keys=True)

    def _reply(self, dialect: Dialect, request: Request, body: Json) -> Reply:
        dialect.read(body, got := Completion())
        if not got.finish:
            raise ValueError("It holds no finished answer.")
        if read := got.usage.get("prompt_tokens"):
            self._refuse_if_cut(request, read)
        sent = sum(len(content_text(message.get("content"))) for message in request.messages)
        return Reply(
            text=got.text,
            finish="length" if got.finish == "length" else "stop",
            # A server that counts no tokens is taken to use one for every four characters.
            prompt_tokens=read or math.ceil(sent / 4),
            completion_tokens=got.usage.get("completion_tokens") or math.ceil(len(got.text) / 4),
            tool_calls=asked_calls(got.message),
            logprob=fmean(token["logprob"] for token in got.logprobs) if got.logprobs else None,
        )

    def _refuse_if_cut(self, request: Request, read: int) -> None:
        """Some servers drop the front of a long prompt and answer 200. No word is less than a token."""
        # Older releases of Ollama ignore `truncate`, and show a cut only in the count.
        if self.settings.kind == "ollama" and read >= self.settings.context:
            raise PromptTooLong(f"Ollama cut the prompt to {read:,} tokens. Raise chat.context.")
        words = sum(len(m["content"].split()) for m in request.messages if isinstance(m.get("content"), str))
        if words > max(read, SMALLEST_CONTEXT):
            raise PromptTooLong(
                f"The LLM server read only {read:,} tokens of a prompt of {words:,} words. Raise its "
                "context size; for Ollama, set chat.backend to ollama and raise chat.context."
            )


def address(settings: ChatSettings, path: str) -> str:
    """An OpenAI-compatible server's URL already ends in /v1."""
    return settings.address + (path.removeprefix("/v1") if settings.kind == "openai" else path)


def authorization(settings: ChatSettings) -> dict[str, str]:
    return {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="llm-server", daemon=True).start()
    return loop


async def _call(settings: ChatSettings, url: str, body: Any, read: Callable[[Any], T]) -> T:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type((aiohttp.ClientError, TimeoutError)),
        stop=stop_after_attempt(settings.retries + 1),
        wait=wait_exponential(multiplier=0.25, max=30),
        reraise=True,
    )
    try:
        text: str = await retrying(_send, settings, url, body)
    except TimeoutError as error:
        raise ServiceError(
            f"The LLM at {_shown(url)} gave no reply in {settings.timeout:g} s. "
            "Raise chat.timeout or lower chat.concurrency."
        ) from error
    except aiohttp.ClientError as error:
        raise ServiceError(
            f"The LLM at {_shown(url)} failed: {error}. Check that it is running, and STROP_CHAT__URL."
        ) from error
    try:
        return read(json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refused(
            f"{_shown(url)} did not answer as the {settings.kind} API does: {text[:200]!r}. "
            "Check chat.url and chat.backend."
        ) from error


async def _send(settings: ChatSettings, url: str, body: Any) -> str:
    async with aiohttp.request(
        "GET" if body is None else "POST",
        url,
        json=body,
        headers=authorization(settings),
        timeout=aiohttp.ClientTimeout(total=settings.timeout, sock_connect=10),
    ) as response:
        text = await response.text(errors="replace")
    if response.ok:
        return text
    said = f"HTTP {response.status} {' '.join(text.split())[:300]}"
    if TOO_LONG.search(text):
        raise PromptTooLong(f"The prompt does not fit the LLM's context ({said}). Raise its context size.")
    if response.status in (408, 429) or response.status >= 500:
        raise aiohttp.ClientError(said)
    raise Refused(
        f"The LLM at {_shown(url)} answered {said}. Check STROP_CHAT__MODEL (now {settings.model}), "
        "STROP_CHAT__API_KEY, and that an OpenAI-compatible URL ends in /v1."
    )


def _shown(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)
