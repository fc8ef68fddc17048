"""The user's LLM, as a source of replies in the client's own protocol."""

import asyncio
import json
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import aiohttp
from yarl import URL

from strop.llm import (
    OLLAMA,
    OPENAI,
    Dialect,
    Json,
    Refusal,
    address,
    attachments,
    authorization,
    chat_model,
    complaint,
    content_text,
    encoded,
    is_ollama,
    reply_pieces,
    resent,
    translation,
)
from strop.settings import Settings
from strop.web.credentials import access_token, password
from strop.web.endpoint import bodies

T = TypeVar("T")
Headers = list[tuple[str, str]]
# These belong to one connection, or to strop's own pages.
ONE_HOP = {
    *("connection", "keep-alive", "proxy-authorization", "proxy-authenticate", "te", "trailer", "upgrade"),
    *("transfer-encoding", "content-length", "accept-encoding", "expect", "host", "date", "server"),
    *("cookie", "set-cookie", "origin"),
}
KEYS = ("authorization", "x-api-key")
STREAMS = ("text/event-stream", "application/x-ndjson")
JSON = [("content-type", "application/json")]
NOT_IN_PROCESS = (
    *("stop", "logprobs", "logit_bias", "functions", "audio", "grammar", "json_schema", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


@dataclass(frozen=True)
class Asked:
    """A request as it is sent on."""

    method: str
    target: str
    """The path and the query, still percent-encoded."""
    headers: Mapping[str, str]
    content: bytes

    def with_body(self, body: Json) -> "Asked":
        return replace(self, content=encoded(body))


@dataclass(frozen=True)
class Answered:
    status: int
    headers: Headers
    parts: AsyncIterator[bytes]
    """A stream's whole lines as they come, or any other reply in one part."""
    streamed: bool = False


class Upstream:
    def __init__(
        self, settings: Settings, session: aiohttp.ClientSession, threads: ThreadPoolExecutor
    ) -> None:
        self.chat, self.session, self.threads = settings.chat, session, threads
        self._secrets = (access_token(settings), password(settings))
        self._callers_key = not (settings.serve.require_token or self.chat.api_key)
        self.spare = asyncio.Semaphore(self.chat.concurrency)
        """Held by each of sharpening's further samples."""
        self._ollama: bool | None = None

    async def speaks(self, path: str) -> bool:
        """Whether a server is there to be asked in this route's protocol."""
        if self.chat.kind == "local" or not path.startswith("/api/"):
            return self.chat.kind != "local"
        if self._ollama is None:
            with self._reaching():
                self._ollama = await is_ollama(self.chat)
        return self._ollama

    @asynccontextmanager
    async def answer(self, dialect: Dialect, asked: Asked, body: Json) -> AsyncIterator[Answered]:
        """The reply to a chat request. Leaving early stops the generation."""
        if await self.speaks(dialect.path) or dialect not in (OPENAI, OLLAMA):
            # `curl -d` and Ollama's examples name another type, or none.
            opened = self.passed_on(
                replace(asked, headers={**asked.headers, **dict(JSON)}), dialect.streams(body)
            )
        else:
            opened = self._in_process(asked, body) if dialect is OPENAI else self._translated(asked, body)
        async with opened as answered:
            yield answered

    @asynccontextmanager
    async def passed_on(self, asked: Asked, stream: bool = False) -> AsyncIterator[Answered]:
        path = asked.target.partition("?")[0]
        if not await self.speaks(path):
            server = "Ollama" if path.startswith("/api/") else "a server"
            raise Refusal(
                404, f"strop passes {path} on to {server} only. Set STROP_CHAT__URL to its address."
            )
        url = URL(address(self.chat, asked.target), encoded=True)
        with self._reaching():
            response = await self.session.request(
                asked.method, url, data=asked.content or None, headers=self._headers(asked)
            )
        async with response:
            if response.status in (401, 403) and not self._callers_key:
                raise Refusal(502, "The LLM refused strop's key. Check STROP_CHAT__API_KEY.")
            kind = response.content_type
            streamed = response.ok and (kind in STREAMS or (stream and kind != "application/json"))
            dropped = {*ONE_HOP, "content-encoding"}
            headers = [(n.lower(), v) for n, v in response.headers.items() if n.lower() not in dropped]
            yield Answered(response.status, headers, self._parts(response, streamed), streamed)

    async def in_thread(self, work: Callable[[Callable[[], bool]], T]) -> T:
        """Run blocking LLM work. It is given a test of whether it is still wanted."""
        unwanted = threading.Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(self.threads, work, unwanted.is_set)
        finally:
            unwanted.set()

    def _headers(self, asked: Asked) -> dict[str, str]:
        """A caller's key goes on only if strop asks for none, has none to send, and it is not one of strop's."""
        headers = {
            n: v for n, v in asked.headers.items() if n not in ONE_HOP and not n.startswith("x-strop-")
        }
        for name in KEYS:
            key = headers.pop(name, "")
            ours = key.lower().startswith("basic ") or any(secret in key for secret in self._secrets)
            if key and self._callers_key and not ours:
                headers[name] = key
        if self.chat.api_key and asked.target.startswith("/v1/messages"):
            headers["x-api-key"] = self.chat.api_key.get_secret_value()
        return headers | authorization(self.chat)

    async def _parts(self, response: aiohttp.ClientResponse, streamed: bool) -> AsyncIterator[bytes]:
        with self._reaching():
            if streamed:
                begun = b""
                async for chunk in response.content.iter_any():
                    lines, end, begun = (begun + chunk).rpartition(b"\n")
                    if end:
                        yield lines + end
                if begun:
                    yield begun
            else:
                yield await response.read()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise Refusal(504, f"The LLM was silent for {self.chat.timeout:g} s (chat.timeout).") from error
        except aiohttp.ClientError as error:
            remedy = "Check that it is running, and STROP_CHAT__URL."
            raise Refusal(502, f"The LLM failed ({type(error).__name__}). {remedy}") from error

    @asynccontextmanager
    async def _translated(self, asked: Asked, body: Json) -> AsyncIterator[Answered]:
        if body.get("model") and not body.get("messages"):
            yield Answered(200, JSON, each([encoded(translation.loaded(body))]))
            return
        bodies.parsed(json.dumps(body, ensure_ascii=False).encode(errors="replace"), bodies.Chat)
        chat, stream = translation.openai_request(body), OLLAMA.streams(body)
        async with self.answer(OPENAI, replace(asked.with_body(chat), target=OPENAI.path), chat) as theirs:
            headers = [header for header in theirs.headers if header[0] != "content-type"]
            if theirs.status != 200:
                error = encoded({"error": complaint(await anext(theirs.parts))})
                yield Answered(theirs.status, headers + JSON, each([error]))
            else:
                headers += [("content-type", OLLAMA.media_type)] if stream else JSON
                yield Answered(200, headers, translation.ollama_lines(theirs.parts, stream), stream)

    @asynccontextmanager
    async def _in_process(self, asked: Asked, body: Json) -> AsyncIterator[Answered]:
        bodies.parsed(asked.content, bodies.Chat)
        demands = [body.get(name) for name in NOT_IN_PROCESS] + [*map(attachments, body["messages"])]
        plain = body.get("response_format") in (None, {"type": "text"}) and body.get("n") in (None, 1)
        if any(demands) or not plain:
            raise Refusal(
                400,
                "The model in strop's own process takes only text and tools: no pictures, structured output, "
                "stop texts, log-probabilities or n. Set STROP_CHAT__URL to use a server that does.",
            )
        messages = [m | {"content": content_text(m.get("content"))} for m in body["messages"]]
        sample = secrets.randbits(31) if body.get("seed") is None else body["seed"]
        request, model = replace(resent(messages, body), sample=sample), chat_model(self.chat, live=True)
        reply = await self.in_thread(lambda unwanted: model.complete(replace(request, cancelled=unwanted)))
        pieces = reply_pieces(reply, self.chat.model, body)
        if OPENAI.streams(body):
            lines = [*map(OPENAI.frame, pieces), OPENAI.stream_end]
            yield Answered(200, [("content-type", OPENAI.media_type)], each(lines), streamed=True)
        else:
            yield Answered(200, JSON, each([encoded(pieces[0])]))


async def each(parts: Iterable[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        yield part


@asynccontextmanager
async def open_upstream(settings: Settings) -> AsyncIterator[Upstream]:
    chat, limits = settings.chat, settings.serve
    session = aiohttp.ClientSession(
        # Servers drop an idle connection after as little as 5 s, and a request that met the drop would fail.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("user-agent", "accept", "accept-encoding", "content-type"),
        timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=chat.timeout),
        read_bufsize=limits.max_body_bytes,
    )
    async with session:
        # A request that is being sharpened holds one thread, and the model in this process needs another.
        with ThreadPoolExecutor(2 * limits.max_requests, "serve") as threads:
            yield Upstream(settings, session, threads)
