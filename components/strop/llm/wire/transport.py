"""One HTTP call to the LLM's server: retried where that can help, and hung up when cancelled."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from typing import Any, TypeVar

import aiohttp

from strop.errors import ServiceError
from strop.llm.chat import PromptTooLong
from strop.settings.chat import ChatSettings

T = TypeVar("T")
TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|too long", re.IGNORECASE)
LOADING = re.compile(r"loading model|model (is )?(still |currently )?loading", re.IGNORECASE)
LOADING_POLL_SECONDS = 1.0


class Refused(ServiceError):
    """The server understood and said no, so trying again cannot help."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said


class _Busy(aiohttp.ClientError):
    def __init__(self, said: str, wait: float | None) -> None:
        super().__init__(said)
        self.wait = wait


def root(settings: ChatSettings) -> str:
    return settings.address.removesuffix("/v1")


def address(settings: ChatSettings, path: str) -> str:
    """An OpenAI-compatible server's URL already ends in /v1, or in what it has in place of that."""
    if settings.kind == "openai" and path.startswith("/v1/"):
        return settings.address + path.removeprefix("/v1")
    return root(settings) + path


def authorization(settings: ChatSettings) -> dict[str, str]:
    return {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}


def started(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Cancelling the future hangs up."""
    return asyncio.run_coroutine_threadsafe(work, _loop())


async def is_ollama(settings: ChatSettings) -> bool:
    """Whether it speaks Ollama's protocol, whichever of its addresses was given. Raises if it cannot be reached."""
    if settings.kind != "openai" or not settings.address.endswith("/v1"):
        return settings.kind == "ollama"
    async with _request(settings, root(settings) + "/", None) as response:
        # A proxy in front of a server that is down says nothing of what that server is.
        if response.status in (502, 504):
            response.raise_for_status()
        return await response.content.read(100) == b"Ollama is running"


async def optional(settings: ChatSettings, path: str) -> Any:
    """What the server says on a route that it need not have, or None."""
    with suppress(Refused):
        return await call(settings, path, None, required=False)
    return None


async def call(settings: ChatSettings, path: str, body: Any, required: bool = True) -> Any:
    """POST the body, or GET without one, and give the JSON that comes back."""
    url = address(settings, path)
    text = await retried(settings, url, lambda: _send(settings, url, body, required))
    try:
        return json.loads(text)
    except ValueError as error:
        raise misunderstood(settings, path, text) from error


async def retried(settings: ChatSettings, url: str, attempt: Any) -> Any:
    """A server that says when to come back, or is loading its model, is waited for up to `chat.timeout`."""
    patience, failures = time.monotonic() + settings.timeout, count(1)
    while True:
        try:
            return await attempt()
        except (aiohttp.ClientError, TimeoutError) as error:
            wait = error.wait if isinstance(error, _Busy) else None
            if wait is not None and time.monotonic() + wait < patience:
                await asyncio.sleep(wait)
            elif wait is None and (failure := next(failures)) <= settings.retries:
                await asyncio.sleep(min(2**failure / 8, 30))
            elif isinstance(error, TimeoutError):
                raise ServiceError(
                    f"The LLM at {_shown(url)} gave no reply in {settings.timeout:g} s. "
                    "Raise chat.timeout or lower chat.concurrency."
                ) from error
            else:
                raise ServiceError(
                    f"The LLM at {_shown(url)} failed: {error}. Check that it is running, and STROP_CHAT__URL."
                ) from error


def misunderstood(settings: ChatSettings, path: str, text: str) -> Refused:
    return Refused(
        f"{_shown(address(settings, path))} did not answer as the {settings.kind} API does: {text[:200]!r}. "
        "Check chat.url and chat.backend."
    )


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="llm-server", daemon=True).start()
    return loop


def _request(settings: ChatSettings, url: str, body: Any) -> Any:
    return aiohttp.request(
        "GET" if body is None else "POST",
        url,
        json=body,
        headers=authorization(settings),
        timeout=aiohttp.ClientTimeout(total=settings.timeout, sock_connect=10),
    )


async def _send(settings: ChatSettings, url: str, body: Any, required: bool) -> str:
    async with _request(settings, url, body) as response:
        text = await response.text(errors="replace")
    if response.ok:
        return text
    status = response.status
    said = f"HTTP {status} {' '.join(text.split())[:300]}"
    if TOO_LONG.search(text):
        raise PromptTooLong(f"The prompt does not fit the LLM's context ({said}). Raise its context size.")
    if status in (408, 429, 502, 503, 504) or (required and status >= 500 and status != 501):
        loading = LOADING_POLL_SECONDS if status == 503 and LOADING.search(text) else None
        raise _Busy(said, _seconds(response.headers.get("Retry-After", "")) or loading)
    raise Refused(
        f"The LLM at {_shown(url)} answered {said}. Check STROP_CHAT__MODEL (now {settings.model}), "
        "STROP_CHAT__API_KEY and STROP_CHAT__URL.",
        text,
    )


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return max(float(retry_after), 0)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return None


def _shown(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)
