"""The user's LLM, as a source of pieces in the client's own protocol."""

import asyncio
import secrets
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

import aiohttp
import orjson

from strop.llm import (
    OLLAMA,
    OPENAI,
    Dialect,
    Json,
    Refusal,
    Request,
    address,
    attachments,
    authorization,
    chat_model,
    checked,
    complaint,
    content_text,
    reply_pieces,
    translation,
)
from strop.settings import Settings

T = TypeVar("T")


class Upstream:
    def __init__(
        self, settings: Settings, session: aiohttp.ClientSession, threads: ThreadPoolExecutor
    ) -> None:
        self.chat, self.session, self.threads = settings.chat, session, threads

    def pieces(self, dialect: Dialect, body: Json) -> AsyncGenerator[Json, None]:
        """Closing it, or cancelling its reader, stops the generation."""
        if dialect is OPENAI:
            return self._in_process(body) if self.chat.kind == "local" else self._relayed(OPENAI, body)
        if self.chat.kind == "ollama":
            options = {"num_ctx": self.chat.context} | (body.get("options") or {})
            return self._relayed(OLLAMA, body | {"options": options})
        translated = self.pieces(OPENAI, translation.openai_request(body))
        return translation.ollama_pieces(translated, OLLAMA.streams(body))

    async def models(self) -> Json:
        if self.chat.kind == "local":
            model = {"id": self.chat.model, "object": "model", "created": 0, "owned_by": "strop"}
            return {"object": "list", "data": [model]}
        async with self._request("/v1/models") as response:
            return orjson.loads(await response.read())

    async def tags(self) -> Json:
        if self.chat.kind != "ollama":
            return {"models": [{"name": m["id"], "model": m["id"]} for m in (await self.models())["data"]]}
        async with self._request("/api/tags") as response:
            return orjson.loads(await response.read())

    def passed_on(self, path: str, body: bytes | None) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """The reply of the LLM's server on a route that strop adds nothing to."""
        if path.startswith("/api/") and self.chat.kind != "ollama":
            raise Refusal(404, f"strop passes {path} on to Ollama only. Set STROP_CHAT__BACKEND=ollama.")
        if self.chat.kind == "local":
            raise Refusal(404, f"strop passes {path} on to a server only. Set STROP_CHAT__URL.")
        return self._request(path, body)

    async def in_thread(self, work: Callable[[Callable[[], bool]], T]) -> T:
        """Run blocking LLM work. It is given a test of whether it is still wanted."""
        unwanted = threading.Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(self.threads, work, unwanted.is_set)
        finally:
            unwanted.set()

    async def _relayed(self, dialect: Dialect, body: Json) -> AsyncGenerator[Json, None]:
        async with self._request(dialect.path, orjson.dumps(body)) as response:
            if not dialect.streams(body):
                yield checked(orjson.loads(await response.read()))
                return
            async for line in response.content:
                if piece := dialect.parse(line):
                    yield checked(piece)

    @asynccontextmanager
    async def _request(self, path: str, body: bytes | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        url = address(self.chat, path)
        try:
            async with self.session.request("GET" if body is None else "POST", url, data=body) as response:
                if response.status in (401, 403):
                    raise Refusal(502, "The LLM refused strop's key. Check STROP_CHAT__API_KEY.")
                if not response.ok:
                    raise Refusal(response.status, complaint(await response.text(errors="replace")))
                yield response
        except TimeoutError as error:
            raise Refusal(504, f"The LLM was silent for {self.chat.timeout:g} s (chat.timeout).") from error
        except (aiohttp.ClientError, orjson.JSONDecodeError) as error:
            remedy = "Check that it is running, and STROP_CHAT__URL."
            raise Refusal(502, f"The LLM failed ({type(error).__name__}). {remedy}") from error

    async def _in_process(self, body: Json) -> AsyncGenerator[Json, None]:
        if any(map(attachments, body["messages"])) or not OPENAI.free_text(body | {"tools": None}):
            raise Refusal(
                400,
                "The model in strop's own process takes only text and tools: no pictures, structured output, "
                "stop texts, log-probabilities or n. Set STROP_CHAT__URL to use a server that does.",
            )
        messages = [m | {"content": content_text(m.get("content"))} for m in body["messages"]]
        sample = secrets.randbits(31) if body.get("seed") is None else body["seed"]
        asked = (messages, OPENAI.max_tokens(body), body.get("temperature"), sample, body.get("tools") or ())
        model = chat_model(self.chat, live=True)
        reply = await self.in_thread(lambda unwanted: model.complete(Request(*asked, cancelled=unwanted)))
        for piece in reply_pieces(reply, self.chat.model, body):
            yield piece


@asynccontextmanager
async def open_upstream(settings: Settings) -> AsyncIterator[Upstream]:
    chat, limits = settings.chat, settings.serve
    session = aiohttp.ClientSession(
        # Servers drop an idle connection after as little as 5 s, and a request that met the drop would fail.
        connector=aiohttp.TCPConnector(limit=limits.max_requests, keepalive_timeout=3),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"content-type": "application/json"} | authorization(chat),
        timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=chat.timeout),
        read_bufsize=limits.max_body_bytes,
    )
    async with session:
        with ThreadPoolExecutor(limits.max_requests, "serve") as threads:
            yield Upstream(settings, session, threads)
