"""One chat request, from the client's body to the parts of its reply and its entry in the journal."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

from strop.conversations import DATABASE_WAIT, Assignment, Conversation, Prompt, Response, history_key, parted
from strop.errors import ServiceError
from strop.llm import (
    NOT_OPTIONS,
    RESPONSES,
    Completion,
    Dialect,
    Json,
    Refusal,
    attachments,
    content_text,
    piece_in,
    priority,
    servers_id,
    with_piece,
    without_reasoning,
)
from strop.release import POLICY, REWARD
from strop.scoring import parse_checks
from strop.settings.chat import LOCAL_MODEL
from strop.sharpen import CallerTask, stored_checks
from strop.web.endpoint.callers import identified
from strop.web.endpoint.contest import Contest, Outcome
from strop.web.endpoint.lineup import Lineup, assign
from strop.web.endpoint.reading import MISSHAPEN, Reading
from strop.web.endpoint.upstream import Answered, Asked
from strop.web.service import Service

log = logging.getLogger(__name__)
T = TypeVar("T")
SHARPENING = "x-strop-sharpening"


@asynccontextmanager
async def exchanged(service: Service, dialect: Dialect, asked: Asked) -> AsyncIterator[Answered]:
    """A request that strop cannot read is the server's to answer, and is neither sharpened nor logged."""
    body = piece_in(asked.content) or {}
    try:
        exchange = await Exchange.begin(service, dialect, asked, body)
        opened = exchange.opened()
    except MISSHAPEN:
        opened = service.upstream.answer(dialect, asked, body)
    with priority.live(service.store.settings.chat):
        async with opened as answered:
            yield answered


@dataclass
class Exchange:
    service: Service
    lineup: Lineup
    """Fixed for the whole request, whatever is promoted meanwhile."""
    dialect: Dialect
    asked: Asked
    body: Json
    """As the server gets it."""
    said: Conversation
    """The caller's own messages, and who the caller is."""
    task: CallerTask
    turn: Assignment
    id: str = ""
    started: float = field(default_factory=time.perf_counter)
    outcome: Outcome = field(default_factory=Outcome)
    logged: bool = False

    @classmethod
    async def begin(cls, service: Service, dialect: Dialect, asked: Asked, given: Json) -> Self:
        store, said = service.store, dialect.as_chat(given)["messages"]
        if not [
            (message["role"].lower(), content_text(message.get("content")), attachments(message))
            for message in said
        ]:
            raise ValueError("It has no messages.")
        caller = identified(asked.headers, given, said)
        conversation, previous = caller.name, None
        if conversation or any(message["role"] == "assistant" for message in said):
            name = conversation or history_key(store, said)
            # With Postgres down, a conversation that this process has not seen is taken for a new one.
            previous = service.journal.remembered(name) or await _read(service, service.journal.stored, name)
        conversation = conversation or (previous.conversation if previous else secrets.token_hex(12))
        lineup = service.lineup
        turn = assign(store, lineup, conversation, previous, said)
        body = dialect.instructed(given, partial(lineup.instructed, turn.versions))
        if not body.get("model"):
            body = body | {"model": store.settings.chat.model}
        if dialect is RESPONSES and (earlier := body.get("previous_response_id")):
            body = body | {"previous_response_id": servers_id(earlier)}
        chat = dialect.as_chat(body)
        task = CallerTask(
            Prompt.of(chat["messages"]),
            required=parse_checks(asked.headers.get("x-strop-checks", ()), "The header x-strop-checks"),
            messages=chat["messages"],
            options={name: value for name, value in chat.items() if name not in NOT_OPTIONS},
            protocol=dialect.protocol,
            model=store.settings.chat.model if store.settings.chat.kind == "local" else body["model"],
        )
        return cls(
            service,
            lineup,
            dialect,
            asked if body == given else asked.with_body(body),
            body,
            caller,
            task,
            turn,
        )

    @property
    def note(self) -> Json:
        """What the client is told of how its answer was made."""
        arms, outcome = {name: drawn["arm"] for name, drawn in self.turn.arms.items()}, self.outcome
        made = {"versions": self.turn.versions, "arms": arms, "sharpening": outcome.mark}
        reason = {"reason": outcome.reason} if outcome.reason else {}
        return {"id": self.id, **made, **reason, "extra_tokens": outcome.extra_tokens}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Answered]:
        if contest := await self._contest():
            winner, self.outcome = await contest.run()
            source: Any = nullcontext(winner)
        else:
            source = self.service.upstream.answer(self.dialect, self.asked, self.body)
        async with source as answered:
            if answered.status != 200:
                yield answered
                return
            # A stream of responses names the server's id in its first event, and strop's own begins with that.
            first = await anext(answered.parts, b"")
            while (
                self.dialect is RESPONSES and b"{" not in first and (more := await anext(answered.parts, b""))
            ):
                first += more
            pieces = (piece for _, piece in Reading(self.dialect, answered.streamed).add(first) if piece)
            self.id = self.dialect.identifier(
                next(pieces, {}) if self.dialect is RESPONSES else {}, secrets.token_hex(12)
            )
            headers = [
                ("x-strop-response-id", self.id),
                ("x-strop-versions", json.dumps(self.turn.versions)),
                (SHARPENING, self.outcome.mark),
            ]
            async with aclosing(self._parts(first, answered)) as parts:
                yield replace(answered, headers=answered.headers + headers, parts=parts)

    async def _contest(self) -> Contest | None:
        service, versions, task = self.service, self.turn.versions, self.task
        if self.asked.headers.get(SHARPENING, "").lower() in ("off", "false", "no", "0"):
            self.outcome = Outcome("declined")
            return None
        if not (policy := self.lineup.get(POLICY.name, versions)):
            return None
        chat = service.store.settings.chat
        # A policy that names no model was tuned on `chat.model`.
        if not policy.model and chat.model != LOCAL_MODEL:
            policy = replace(policy, model=chat.model)
        if reason := task.passed_over(policy):
            self.outcome = Outcome("skipped", reason)
            return None
        stored = await _read(service, stored_checks, service.store, task)
        task = replace(task, required=task.required + (stored or ()))
        reward = self.lineup.get(REWARD.name, versions)
        return Contest(service, self.dialect, self.asked, self.body, task, policy, reward)

    async def _parts(self, part: bytes | None, answered: Answered) -> AsyncGenerator[bytes, None]:
        reading, marks = Reading(self.dialect, answered.streamed), {"id": self.id, "strop": self.note}
        finish = "stopped"
        try:
            while part is not None:
                lines = [self._marked(line, piece, marks) for line, piece in reading.add(part)]
                # Before the client has the last piece, so that feedback can never arrive first.
                if reading.answer.ended:
                    self._log(reading, "stop")
                yield b"".join(lines)
                part = await anext(answered.parts, None)
            finish = "stop"
        except Refusal as refusal:
            reading.broken = True
            yield self.dialect.failure(str(refusal))
        finally:
            self._log(reading, finish)

    def _marked(self, line: bytes, piece: Json | None, marks: Json) -> bytes:
        with suppress(*MISSHAPEN):
            if piece and (marked := self.dialect.marked(piece, marks)) is not piece:
                return with_piece(line, marked)
        return line

    def _log(self, reading: Reading, finish: str) -> None:
        """`finish` is why it ended, unless the server has said."""
        if self.logged:
            return
        self.logged = True
        self.service.metrics.answers.labels(self.outcome.mark).inc()
        with suppress(*MISSHAPEN):
            if reading.understood:
                return self._add(reading.answer, reading.answer.finish or finish)
        self.service.journal.unlogged()

    def _add(self, answer: Completion, finish: str) -> None:
        said, task, outcome = self.said.messages, self.task, self.outcome
        system = parted(tuple(task.messages))[0]
        response = Response(
            len(said),
            self.id,
            model=str(self.body["model"])[:200],
            options=task.options,
            protocol=task.protocol,
            finish=finish,
            seconds=time.perf_counter() - self.started,
            turn=self.turn,
            system=None if system == parted(said)[0] else system,
            sharpening=outcome.mark,
            extra_tokens=outcome.extra_tokens,
            template=outcome.source,
            rivals=outcome.rivals,
        )
        message = answer.message | {"content": without_reasoning(answer.text)}
        self.service.journal.add(replace(self.said, messages=(*said, message), responses=(response,)))


async def _read(service: Service, query: Callable[..., T], *arguments: Any) -> T | None:
    """What Postgres says, or None if it cannot say soon."""
    with suppress(ServiceError, TimeoutError):
        return await asyncio.wait_for(service.stored(query, *arguments), DATABASE_WAIT)
    return None
