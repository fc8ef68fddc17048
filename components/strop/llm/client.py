"""The one way to an LLM: bounded, cancellable, behind live traffic, and replayed where a store is given."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from strop.llm import priority, replay, traces
from strop.llm.chat import Cancelled, ChatBackend, ChatModel, Reply, Request
from strop.llm.reasoning import without_reasoning
from strop.settings.chat import ChatSettings
from strop.store import Store, key

T = TypeVar("T")
R = TypeVar("R")
POLL_SECONDS = 0.1

# One limit for all of this process's models on a server.
_slots: dict[tuple[str, int, bool], threading.Semaphore] = {}
# One for each `concurrently` that this thread works for, done when its results are no longer wanted.
_abandoned: ContextVar[tuple[Future[None], ...]] = ContextVar("abandoned", default=())


def chat_model(
    settings: ChatSettings, model: str | None = None, replay: Store | None = None, live: bool = False
) -> ChatModel:
    """The configured LLM, or another `model` at the same place. Someone is waiting for a `live` one."""
    return _Client(settings.model_copy(update={"model": model or settings.model}), replay, live)


def complete_all(model: ChatModel, requests: Sequence[Request]) -> list[Reply]:
    return list(concurrently(model.complete, requests, model.concurrency))


def concurrently(function: Callable[[T], R], items: Iterable[T], concurrency: int) -> Iterator[R]:
    """Results in order, from enough threads to keep a model busy. An error cancels the other calls."""
    abandoned: Future[None] = Future()

    def work(item: T) -> R:
        _abandoned.set((*_abandoned.get(), abandoned))
        return function(item)

    # Twice as many, so that a request is ready whenever another thread stops to score or record.
    pool = ThreadPoolExecutor(2 * concurrency)
    try:
        for future in [pool.submit(copy_context().run, work, item) for item in items]:
            yield future.result()
    finally:
        abandoned.set_result(None)
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class _Client:
    settings: ChatSettings
    store: Store | None
    live: bool

    @property
    def concurrency(self) -> int:
        return self.settings.concurrency

    @cached_property
    def identity(self) -> str:
        settings = self.settings
        return (
            f"{settings.model}@{abs(key(self._backend.fingerprint(), settings.think, settings.revision)):x}"
        )

    def complete(self, request: Request) -> Reply:
        request = replace(
            request,
            max_tokens=request.max_tokens or self.settings.max_tokens,
            temperature=self.settings.temperature if request.temperature is None else request.temperature,
        )
        if self.store and (reply := replay.recorded(self.store, self.identity, request)):
            return reply
        with priority.live(self.settings) if self.live else nullcontext():
            reply = self._in_turn(request)
        # Postgres takes neither a NUL nor half of a surrogate pair.
        text = reply.text.replace("\0", "").encode(errors="replace").decode()
        reply = replace(reply, text=without_reasoning(text))
        if self.store:
            replay.record(self.store, self.identity, request, reply)
        traces.add_span(self.settings.model, request, reply)
        return reply

    @cached_property
    def _backend(self) -> ChatBackend:
        if self.settings.kind == "local":
            from strop.llm.local.backend import Local

            return Local(self.settings)
        from strop.llm.wire.server import Remote

        return Remote(self.settings)

    def _in_turn(self, request: Request) -> Reply:
        limit = (self.settings.address, self.concurrency, self.live)
        slots = _slots.setdefault(limit, threading.Semaphore(self.concurrency))
        while not slots.acquire(timeout=POLL_SECONDS if request.cancelled else None):
            _stop_if_cancelled(request)
        try:
            patience = time.monotonic() + (0 if self.live else self.settings.yield_seconds)
            while not (reply := self._attempt(request, patience)):
                time.sleep(POLL_SECONDS)
            return reply
        finally:
            slots.release()

    def _attempt(self, request: Request, patience: float) -> Reply | None:
        """The reply, or None if live traffic needed the model first."""

        def give_way() -> bool:
            _stop_if_cancelled(request)
            return time.monotonic() < patience and priority.is_live(self.settings)

        if give_way():
            return None
        future = self._backend.submit(request)
        started = time.monotonic()
        try:
            while not future.done():
                # Threads that wake for nothing slow down a model in this process.
                poll = POLL_SECONDS if request.cancelled or time.monotonic() < patience else None
                awaited: list[Future[Any]] = [future, *_abandoned.get()]
                if future not in wait(awaited, poll, FIRST_COMPLETED).done and give_way():
                    return None
            return replace(future.result(), seconds=time.monotonic() - started)
        finally:
            future.cancel()


def _stop_if_cancelled(request: Request) -> None:
    if (request.cancelled and request.cancelled()) or any(signal.done() for signal in _abandoned.get()):
        raise Cancelled("The request was cancelled.")
