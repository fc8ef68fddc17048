"""Run a function over shards of work as Prefect tasks: here, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext

from strop.errors import InputError, ServiceError
from strop.progress import progress
from strop.settings import Settings
from strop.store import Store, open_store
from strop_flows.orchestration import URL_VARIABLE

if TYPE_CHECKING:
    from prefect_dask import DaskTaskRunner

Shard = TypeVar("Shard")
Result = TypeVar("Result")


def map_shards(
    store: Store,
    function: Callable[[Store, Shard], Result],
    shards: Iterable[Shard],
    threads: int = 1,
    description: str | None = None,
) -> list[Result]:
    """`function(store, shard)` for each shard, in order. A cluster may run a shard twice, or in any order.

    `threads` is how many run at once without a cluster. Raise it only for work that waits on a server,
    since torch already uses every core. With a `description`, a terminal shows a progress bar.
    """
    name = getattr(function, "func", function).__name__.strip("_").replace("_", "-")
    # Each shard travels inside a partial, so that Prefect neither walks through it nor records it.
    run = task(name=name, cache_policy=NO_CACHE, persist_result=False)(_call)
    if store.settings.stack.dask:
        works = [partial(_with_own_store, store.settings, function, shard) for shard in shards]
        with cluster(store.settings) as runner, _without_callers_arguments():
            sent = [runner.submit(run, {"work": work}) for work in works]
            return [future.result() for future in _shown(sent, description)]
    works = [partial(function, store, shard) for shard in shards]
    if threads == 1:
        return [run(work) for work in _shown(works, description)]
    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(copy_context().run, run, work) for work in works]
        return [future.result() for future in _shown(futures, description)]
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(settings: Settings, patience: float = 60) -> Iterator["DaskTaskRunner"]:
    """The cluster that stack.dask names, once it has a worker."""
    from distributed import KilledWorker
    from prefect_dask import DaskTaskRunner

    _require_shared_servers(settings)
    try:
        with DaskTaskRunner(
            address=settings.stack.dask, client_kwargs={"timeout": min(patience, 10)}
        ) as runner:
            runner.client.wait_for_workers(1, timeout=patience)
            yield runner
    except (OSError, KilledWorker) as error:
        raise ServiceError(
            f"The Dask cluster at {settings.stack.dask} failed: {error}. Check its scheduler and workers, "
            "or unset stack.dask."
        ) from error


@contextmanager
def _without_callers_arguments() -> Iterator[None]:
    """Prefect sends the calling flow's and task's arguments with each shard: all the data, and a store."""
    with ExitStack() as stack:
        for context in filter(None, (FlowRunContext.get(), TaskRunContext.get())):
            stack.enter_context(context.model_copy(update={"parameters": {}}))
        yield


def _require_shared_servers(settings: Settings) -> None:
    """Another machine cannot reach the private servers, and would start an empty database of its own."""
    here = urlsplit(settings.stack.dask).hostname in ("127.0.0.1", "::1", "localhost")
    if not here and not (settings.database_url and os.environ.get(URL_VARIABLE)):
        raise InputError(
            f"stack.dask names another machine, so set STROP_DATABASE_URL and {URL_VARIABLE} to servers "
            "that its workers can reach."
        )


def _call(work: Callable[[], Any]) -> Any:
    return work()


def _with_own_store(settings: Settings, function: Callable[[Store, Shard], Result], shard: Shard) -> Result:
    store = open_store(settings)
    try:
        return function(store, shard)
    finally:
        store.close()


def _shown(items: Sequence[Any], description: str | None) -> Iterable[Any]:
    return progress(items, description, len(items)) if description else items
