"""JSON requests to a model server: retried where that can help, and hung up when cancelled."""

import asyncio
import json
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import aiohttp
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from strop.errors import ServiceError
from strop.llm.chat import Message, PromptTooLong
from strop.settings.chat import ChatSettings

T = TypeVar("T")
TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|too long", re.IGNORECASE)
SMALLEST_CONTEXT = 512


class Refused(ServiceError):
    """The server understood and said no, so trying again cannot help."""


def call(settings: ChatSettings, path: str, body: Any, read: Callable[[Any], T]) -> Future[T]:
    """POST the body, or GET without one, and `read` the answer."""
    return asyncio.run_coroutine_threadsafe(_call(settings, settings.address + path, body, read), _loop())


def refuse_if_cut(messages: Sequence[Message], tokens_read: int) -> None:
    """Some servers drop the front of a long prompt and answer 200. No word is less than a token."""
    words = sum(len(m["content"].split()) for m in messages if isinstance(m.get("content"), str))
    if words > max(tokens_read, SMALLEST_CONTEXT):
        raise PromptTooLong(
            f"The LLM server read only {tokens_read:,} tokens of a prompt of {words:,} words. Raise its "
            "context size; for Ollama, set chat.backend to ollama and raise chat.context."
        )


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
    key = settings.api_key
    async with aiohttp.request(
        "GET" if body is None else "POST",
        url,
        json=body,
        headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else None,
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
