"""One chat request, from the client's body to the pieces of its reply and its entry in the journal."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Literal, Self

from strop.conversations import DATABASE_WAIT, Assignment, Output, Prompt, Record, Served, history_key
from strop.errors import ServiceError, StropError
from strop.llm import (
    Completion,
    Dialect,
    Json,
    Refusal,
    attachments,
    priority,
    without_reasoning,
)
from strop.release import POLICY, REWARD
from strop.sharpen import Models, Sharpening, sharpen
from strop.web.endpoint.lineup import Lineup, assign
from strop.web.service import Service

log = logging.getLogger(__name__)

Mark = Literal["off", "skipped", "kept", "improved", "failed", "timed_out"]
PLAIN = "plain"


@dataclass
class Exchange:
    service: Service
    lineup: Lineup
    """Fixed for the whole request, whatever is promoted meanwhile."""
    dialect: Dialect
    body: Json
    turn: Assignment
    id: str = field(default_factory=lambda: f"chatcmpl-{secrets.token_hex(12)}")
    started: float = field(default_factory=time.perf_counter)
    mark: Mark = "off"
    extra_tokens: int = 0
    source: str = PLAIN
    runners_up: tuple[Output, ...] = ()

    @classmethod
    async def begin(cls, service: Service, dialect: Dialect, body: Json, conversation: str | None) -> Self:
        store, messages = service.store, body["messages"]
        previous = None
        if conversation or any(message["role"] == "assistant" for message in messages):
            name = conversation or history_key(store, messages)
            # With Postgres down, a conversation that this process has not seen is taken for a new one.
            if not (previous := service.journal.remembered(name)):
                with suppress(ServiceError, TimeoutError):
                    previous = await asyncio.wait_for(
                        service.stored(service.journal.stored, name), DATABASE_WAIT
                    )
        conversation = conversation or (previous.conversation if previous else secrets.token_hex(12))
        lineup = service.lineup
        turn = assign(store, lineup, conversation, previous)
        messages = lineup.instructed(store.settings.serve.system_prompt, turn.versions, messages)
        body = body | {"messages": messages, "model": body.get("model") or store.settings.chat.model}
        return cls(service, lineup, dialect, body, turn)

    @property
    def note(self) -> Json:
        """What the client is told of how its answer was made."""
        arms = {name: drawn["arm"] for name, drawn in self.turn.arms.items()}
        made = {"versions": self.turn.versions, "arms": arms, "sharpening": self.mark}
        return {"id": self.id, **made, "extra_tokens": self.extra_tokens}

    async def pieces(self) -> AsyncGenerator[Json, None]:
        answer = Completion()
        with priority.live(self.service.store.settings.chat):
            async with aclosing(self._made()) as pieces:
                async for piece in pieces:
                    finished = answer.finish
                    self.dialect.read(piece, answer)
                    # Before the client has the last piece, so that feedback can never arrive first.
                    if answer.finish and not finished:
                        self._log(answer)
                    yield piece | {"id": self.id, "strop": self.note}
        if not answer.finish:
            raise Refusal(502, "The LLM's reply ended before it was complete.")

    def _made(self) -> AsyncGenerator[Json, None]:
        if POLICY.name in self.turn.versions:
            prose = not any(m["role"] == "tool" or attachments(m) for m in self.body["messages"])
            self.mark = "skipped"
            if prose and self.dialect.free_text(self.body):
                return self._sharpened()
        return self.service.upstream.pieces(self.dialect, self.body)

    async def _sharpened(self) -> AsyncGenerator[Json, None]:
        """The plain answer comes first, with the caller's own options, so there is always one to fall back on."""
        dialect, plain = self.dialect, Completion()
        (whole,) = [piece async for piece in self.service.upstream.pieces(dialect, dialect.whole(self.body))]
        dialect.read(whole, plain)
        if not plain.finish:
            return
        text = without_reasoning(plain.text)
        if plain.finish == "stop" and text and (result := await self._attempt(text)):
            self.mark, self.extra_tokens = "improved" if result.improved else "kept", result.tokens
            if result.improved:
                whole = dialect.rewritten(whole, result.output)
                self.source, self.runners_up = result.winner.source, (Output(text, PLAIN),)
        for piece in dialect.as_stream(whole, self.body) if dialect.streams(self.body) else [whole]:
            yield piece

    async def _attempt(self, text: str) -> Sharpening | None:
        settings, versions = self.service.store.settings, self.turn.versions
        own = {"max_tokens": self.dialect.max_tokens(self.body) or settings.chat.max_tokens}
        if settings.chat.kind != "local":
            own["model"] = self.body["model"]
        settings = settings.model_copy(update={"chat": settings.chat.model_copy(update=own)})

        def work(unwanted: Callable[[], bool]) -> Sharpening:
            policy, reward = (self.lineup.get(asset.name, versions) for asset in (POLICY, REWARD))
            models = Models(settings, reward and reward.model, live=True)
            return sharpen(Prompt.of(self.body["messages"]), policy, models, output=text, cancelled=unwanted)

        try:
            async with asyncio.timeout(settings.serve.sharpen_seconds):
                return await self.service.upstream.in_thread(work)
        except TimeoutError:
            self.mark = "timed_out"
        except Exception as error:
            self.mark = "failed"
            log.warning(
                "Sharpening %s failed: %s", self.id, error, exc_info=not isinstance(error, StropError)
            )
        return None

    def _log(self, answer: Completion) -> None:
        messages = self.body["messages"]
        history = history_key(self.service.store, [*messages, {"role": "assistant", "content": answer.text}])
        sent = Output(without_reasoning(answer.transcript), self.source)
        record = Record(Prompt.of(messages, group=self.turn.conversation), (sent, *self.runners_up))
        seconds = time.perf_counter() - self.started
        self.service.journal.add(
            Served(self.id, self.turn, history, record, self.body["model"], self.mark, seconds)
        )
        self.service.metrics.answers.labels(self.mark).inc()
