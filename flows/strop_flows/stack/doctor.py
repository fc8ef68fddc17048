"""Checks of everything that strop depends on. Each returns what it saw, or raises with the remedy."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from strop.errors import ServiceError, StropError
from strop.release import assets, files, schedules
from strop.settings import Settings
from strop.store import Store, open_store
from strop_flows import orchestration
from strop_flows.stack import processes, services

LOW_DISK_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Diagnosis:
    check: str
    ok: bool
    detail: str


def examine(settings: Settings) -> list[Diagnosis]:
    """A check that fails stops no other, except that those on the database need Postgres."""
    alone = {"home": _home, "stack": _stack, "prefect": _prefect, "chat": _chat, "dask": _dask}
    findings = [_run(name, partial(check, settings)) for name, check in alone.items()]
    try:
        store = open_store(settings)
    except StropError as error:
        return [*findings, Diagnosis("postgres", False, str(error))]
    stored = {"postgres": _postgres, "mlflow": _mlflow, "champions": _champions, "schedules": _schedules}
    findings += [_run(name, partial(check, store)) for name, check in stored.items()]
    store.close()
    return findings


def _run(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name, True, check())
    except StropError as error:
        return Diagnosis(name, False, str(error))


def _home(settings: Settings) -> str:
    free = shutil.disk_usage(settings.folder("logs")).free
    if free < LOW_DISK_BYTES:
        raise ServiceError(
            f"The disk of {settings.home} has only {free / 1e6:.0f} MB free. Make room, or move to another "
            "STROP_HOME with `strop backup` and `strop restore`."
        )
    for folder in settings.home.iterdir():
        if folder.is_dir() and folder.stat().st_mode & settings.home.stat().st_mode & 0o011:
            raise ServiceError(f"Other users can enter {folder}. Run `chmod 700` on {settings.home}.")
    return f"{settings.home}, {free / 1e9:.0f} GB free"


def _stack(settings: Settings) -> str:
    stopped = [name for name in services.wanted() if not processes.running(settings, name)]
    # Any flow starts Prefect, so that alone does not mean that the stack was started.
    if {*stopped, "prefect"} >= set(services.wanted()):
        return "not started; `strop up` starts the schedules, the UIs and the endpoint"
    if stopped:
        log = processes.log_path(settings, stopped[0])
        raise ServiceError(f"Not running: {', '.join(stopped)}. See {log}, then run `strop up`.")
    for name, health in services.health_urls(settings).items():
        if not services.answers(health):
            raise ServiceError(f"{name} runs but does not answer. Run `strop down`, then `strop up`.")
    return f"running: {', '.join(services.wanted())}"


def _prefect(settings: Settings) -> str:
    if not os.environ.get(orchestration.URL_VARIABLE) and not processes.running(settings, "prefect"):
        return "strop's own server starts with the first flow"
    orchestration.check(settings)
    return services.prefect_url(settings)


def _chat(settings: Settings) -> str:
    from strop.llm import chat_model

    if settings.chat.kind == "local":
        return f"{settings.chat.model} in this process; STROP_CHAT__URL names your own LLM"
    return chat_model(settings.changed(chat={"retries": 0, "timeout": 10}).chat).identity


def _dask(settings: Settings) -> str:
    if not settings.stack.dask:
        return "not set, so shards run here"
    from strop_flows.shards import cluster

    with cluster(settings, patience=5) as runner:
        return f"{len(runner.client.nthreads())} workers at {settings.stack.dask}"


def _postgres(store: Store) -> str:
    (row,) = store.query(
        """select current_setting('server_version') as server, extversion as pgvector,
                  pg_size_pretty(pg_database_size(current_database())) as size
           from pg_extension where extname = 'vector'"""
    )
    return "{server}, pgvector {pgvector}, {size}".format(**row)


def _mlflow(store: Store) -> str:
    from strop.release import mlflow_repair

    mlflow_repair.repair(store)
    return "reachable, and its versions and aliases match the ledger"


def _champions(store: Store) -> str:
    from strop.reward import champion_model

    champions = assets.champions(store)
    for name, number in champions.items():
        assets.read_files(store, assets.version(store, name, number))
    files.follow_texts(store)
    if model := champion_model(store):
        model.check_features()
    return ", ".join(f"{name} {number}" for name, number in champions.items()) or "none yet"


def _schedules(store: Store) -> str:
    if warnings := schedules.warnings(store):
        raise ServiceError(" ".join(warnings))
    return "nothing is stale"
