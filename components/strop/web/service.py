"""What a running server holds, and the work it does between requests."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from strop.conversations import Journal
from strop.errors import ServiceError
from strop.forgetting import expire
from strop.store import Store, embedded
from strop.web.endpoint.batching import Batcher
from strop.web.endpoint.lineup import Lineup, refreshed
from strop.web.endpoint.selectors import Preloader
from strop.web.endpoint.upstream import Upstream, open_upstream
from strop.web.metrics import Metrics

log = logging.getLogger(__name__)
T = TypeVar("T")

POLL_SECONDS = 0.25
RETENTION_SECONDS = 3600
# Saving a label takes two connections at once. With too many writers, each would hold one and wait for another.
WRITERS = 4


@dataclass
class Service:
    store: Store
    metrics: Metrics
    journal: Journal
    upstream: Upstream
    lineup: Lineup
    scorer: Batcher = field(default_factory=Batcher)
    writers: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(WRITERS, "write"))
    outage: str | None = None
    """What Postgres last failed with, while it is out of reach."""
    _following: threading.Lock = field(default_factory=threading.Lock)

    async def stored(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run work that needs the database. It is refused at once if that is known to be down."""

        def attempt() -> T:
            if self.outage:
                raise ServiceError(self.outage)
            return work(*arguments)

        return await asyncio.wrap_future(self.writers.submit(attempt))

    def follow_champions(self) -> None:
        try:
            with self._following:
                self.lineup, self.outage = refreshed(self.store, self.lineup), None
        except ServiceError as error:
            self.outage = str(error)
            if not self.store.settings.database_url and (self.store.settings.home / "postgres").exists():
                embedded.start(self.store.settings)
                self.store.pool.check()
            raise


@asynccontextmanager
async def open_service(store: Store, metrics: Metrics) -> AsyncIterator[Service]:
    async with open_upstream(store.settings) as upstream:
        journal = Journal(store, metrics.unlogged.inc)
        service = Service(store, metrics, journal, upstream, refreshed(store, Lineup()))
        preloader = Preloader(store.settings)
        chores = [
            _repeat(service.follow_champions, POLL_SECONDS),
            _repeat(service.journal.flush, POLL_SECONDS),
            _repeat(lambda: preloader.follow(service.lineup), POLL_SECONDS),
        ]
        if days := store.settings.serve.retention_days:
            chores.append(_repeat(lambda: expire(store, days), RETENTION_SECONDS))
        running = asyncio.gather(service.scorer.run(), *chores)
        try:
            yield service
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
            service.writers.shutdown()
            try:
                service.journal.flush()
            except ServiceError as error:
                log.error("%d responses were not stored. %s", len(service.journal.waiting), error)


async def _repeat(chore: Callable[[], object], seconds: float) -> None:
    """A chore that fails is tried again, and its failure is logged once."""
    failing = False
    while True:
        try:
            await asyncio.to_thread(chore)
            failing = False
        except Exception as error:
            if not failing:
                log.error("%s", error, exc_info=not isinstance(error, ServiceError))
            failing = True
        await asyncio.sleep(seconds)


async def _current(request: Request) -> Service:
    return request.state.service


Running = Annotated[Service, Depends(_current)]
