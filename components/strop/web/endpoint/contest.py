"""Sharpen a live request. Each sample is the caller's own request, and the winner's own reply is what goes out."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote

from strop.conversations import Output
from strop.errors import ServiceError, StropError
from strop.llm import (
    OLLAMA,
    OPENAI,
    RESPONSES,
    Cancelled,
    Dialect,
    Json,
    Refusal,
    Reply,
    another_sample,
    changed,
    complaint,
    with_piece,
    without_reasoning,
)
from strop.sharpen import CallerTask, Policy, Sharpening, candidate_of, sharpen
from strop.web.endpoint.lineup import Reward
from strop.web.endpoint.reading import Reading
from strop.web.endpoint.selectors import live_models
from strop.web.endpoint.upstream import Answered, Asked, each
from strop.web.service import Service

log = logging.getLogger(__name__)
Mark = Literal["off", "declined", "skipped", "kept", "improved", "failed", "timed_out"]
PLAIN = "plain"
POLL_SECONDS = 0.1
DELETE_SECONDS = 2


@dataclass(frozen=True)
class Outcome:
    mark: Mark = "off"
    reason: str = ""
    """Why it was skipped."""
    extra_tokens: int = 0
    source: str = PLAIN
    rivals: tuple[Output, ...] = ()


@dataclass(frozen=True)
class Held:
    """A whole reply as the server sent it, streamed or not."""

    answered: Answered
    content: bytes
    reply: Reply | None
    """None if it is an error, or cannot be read."""
    filtered: bool = False
    copy: str = ""
    """The id under which the server may have kept it."""

    def released(self) -> Answered:
        return replace(self.answered, parts=each([self.content]))


@dataclass
class Contest:
    service: Service
    dialect: Dialect
    asked: Asked
    body: Json
    task: CallerTask
    policy: Policy
    reward: Reward | None
    samples: dict[int, Held] = field(default_factory=dict)

    async def run(self) -> tuple[Answered, Outcome]:
        """The plain answer comes first, so there is always one to fall back on and the server has read the prompt."""
        plain = await self._held(self.asked)
        sent, outcome = await self._decided(plain)
        await self._delete_copies({held.copy for held in (plain, *self.samples.values())} - {sent.copy, ""})
        return sent.released(), outcome

    async def _delete_copies(self, ids: set[str]) -> None:
        """The caller never learns the losers' ids, and so could not delete them."""
        with suppress(Refusal, TimeoutError):
            async with asyncio.timeout(DELETE_SECONDS):
                for kept in ids:
                    asked = Asked(
                        "DELETE", f"{RESPONSES.path}/{quote(kept, safe='')}", self.asked.headers, b""
                    )
                    async with self.service.upstream.passed_on(asked):
                        pass

    async def _decided(self, plain: Held) -> tuple[Held, Outcome]:
        if not plain.reply or plain.filtered:
            return plain, Outcome("skipped", "its answer was refused, or could not be read")
        try:
            async with asyncio.timeout(self.service.store.settings.serve.sharpen_seconds):
                result = await self._sharpened(plain.reply)
        except TimeoutError:
            return plain, Outcome("timed_out")
        except Exception as error:
            log.warning("Sharpening failed: %s", error, exc_info=not isinstance(error, StropError))
            return plain, Outcome("failed")
        if not result.improved:
            return plain, Outcome(result.trouble or "kept", "", result.tokens - plain.reply.tokens)
        sent = self.samples.get(result.chosen) if result.winner.source == "sample" else None
        counted = result.winner.tokens if sent else plain.reply.tokens
        rivals = (Output(plain.reply.transcript, PLAIN),) if plain.reply.transcript else ()
        outcome = Outcome("improved", "", result.tokens - counted, result.winner.source, rivals)
        return sent or self._saying(plain, result.output), outcome

    async def _sharpened(self, plain: Reply) -> Sharpening:
        settings, loop, task = self.service.store.settings, asyncio.get_running_loop(), self.task
        if settings.chat.kind != "local":
            settings = settings.model_copy(
                update={"chat": settings.chat.model_copy(update={"model": task.model})}
            )
        policy = self.policy if self.dialect in (OPENAI, OLLAMA) else replace(self.policy, steps=())

        def sampler(number: int, changes: Mapping[str, Any], unwanted: Callable[[], bool]) -> Reply:
            drawn = asyncio.run_coroutine_threadsafe(self._sample(number, changes), loop)
            while not wait([drawn], POLL_SECONDS).done:
                if unwanted():
                    drawn.cancel()
                    raise Cancelled("The sample is no longer wanted.")
            return drawn.result()

        def work(unwanted: Callable[[], bool]) -> Sharpening:
            models = live_models(settings, policy, self.reward)
            first = candidate_of(plain, task, task.model)
            return sharpen(task, policy, models, first, cancelled=unwanted, sampler=sampler)

        return await self.service.upstream.in_thread(work)

    async def _sample(self, number: int, changes: Mapping[str, Any]) -> Reply:
        protocol = self.dialect.protocol
        # The other two protocols have no seed.
        start = secrets.randbits(30) if self.dialect in (OPENAI, OLLAMA) else None
        body = another_sample(changed(self.body, protocol, changes), protocol, number, start)
        try:
            async with self.service.upstream.spare:
                held = await self._held(self.asked.with_body(body), body)
        except Refusal as refusal:
            raise ServiceError(str(refusal)) from refusal
        if not held.reply:
            raise ServiceError(complaint(held.content))
        self.samples[number] = held
        return held.reply

    async def _held(self, asked: Asked, body: Json | None = None) -> Held:
        started = time.monotonic()
        async with self.service.upstream.answer(self.dialect, asked, body or self.body) as answered:
            content = b"".join([part async for part in answered.parts])
        reading = Reading(self.dialect, answered.streamed)
        pieces = [piece for _, piece in reading.add(content) if piece]
        if answered.status != 200 or not reading.understood:
            return Held(answered, content, None)
        reply = reading.answer.reply(len(self.task.text))
        reply = replace(reply, text=without_reasoning(reply.text), seconds=time.monotonic() - started)
        kept = self.dialect is RESPONSES and self.body.get("store") is not False
        copy = str((pieces[0].get("response") or pieces[0]).get("id") or "") if kept else ""
        return Held(answered, content, reply, reading.answer.finish == "content_filter", copy)

    def _saying(self, plain: Held, text: str) -> Held:
        """The plain reply with a rewrite for its text, all in the first piece that holds any."""
        dialect, lines = OLLAMA if self.dialect is OLLAMA else OPENAI, []
        reading = Reading(dialect, plain.answered.streamed)
        for line, piece in reading.add(plain.content):
            said = piece and dialect.saying(piece, text)
            if said and said != dialect.saying(piece or {}, ""):
                text = ""
            lines.append(with_piece(line, said) if said else line)
        return replace(plain, content=b"".join(lines))
