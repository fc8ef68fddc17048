"""Run flows against the user's Prefect server, or else against strop's own."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from strop.errors import ServiceError
from strop.settings import Settings
from strop_flows.stack import addresses, prefect_server, processes

URL_VARIABLE = "PREFECT_API_URL"
AUTH_VARIABLE = "PREFECT_API_AUTH_STRING"
# Results are Python objects that Prefect would pickle, and every step keeps its own work in Postgres.
RUN_SETTINGS = {
    "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
    "PREFECT_RESULTS_DEFAULT_SERIALIZER": "json",  # a flow's exception is always written
    "PREFECT_TASKS_DEFAULT_NO_CACHE": "true",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
}


def start_early(settings: Settings) -> None:
    """Begin starting strop's own server, if it will be needed, and return at once.

    Call it before importing any flow, so that the server loads while this process does.
    """
    if not os.environ.get(URL_VARIABLE):
        prefect_server.start(settings)
        os.environ["PREFECT_HOME"] = str(settings.folder("prefect"))
        bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        if addresses.HOST not in bypass and bypass != "*":
            os.environ["no_proxy"] = f"{bypass},{addresses.HOST}".lstrip(",")


def client_settings(settings: Settings) -> dict[str, str]:
    """Prefect's variables for a process that runs flows."""
    if os.environ.get(URL_VARIABLE):
        return RUN_SETTINGS | {n: os.environ[n] for n in (URL_VARIABLE, AUTH_VARIABLE) if n in os.environ}
    return RUN_SETTINGS | {
        URL_VARIABLE: f"{addresses.url(settings, 'prefect')}/api",
        AUTH_VARIABLE: addresses.sign_in(settings),
        "PREFECT_HOME": str(settings.folder("prefect")),
        "PREFECT_API_KEY": "",
    }


@contextmanager
def orchestrated(settings: Settings) -> Iterator[None]:
    """Inside, flows are recorded by a real server, and Prefect's logs go there instead of the terminal."""
    start_early(settings)
    import prefect.main
    import prefect.settings
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    logger = logging.getLogger("prefect")
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    updates: dict[Any, str] = {getattr(prefect.settings, n): v for n, v in client_settings(settings).items()}
    with prefect.settings.temporary_settings(updates):
        _await_server(settings)
        try:
            yield
        finally:
            # Task states and logs travel on background threads, which an exit would cut short.
            # Inside an event loop Prefect would only hand back a coroutine, so another thread waits.
            with ThreadPoolExecutor(1) as elsewhere:
                for worker in (EventsWorker, APILogWorker):
                    elsewhere.submit(worker.drain_all, timeout=30).result()


def check(settings: Settings) -> None:
    """Raise with the remedy unless the server takes this client."""
    with orchestrated(settings):
        pass


def _await_server(settings: Settings) -> None:
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import temporary_settings

    def answers() -> bool:
        try:
            with temporary_settings({"client.max_retries": 0}), get_client(sync_client=True) as client:
                client.hello()
        except httpx.TransportError:
            return False
        except httpx.HTTPStatusError as error:
            raise ServiceError(
                f"Prefect answered {error.response.status_code}. "
                f"Check {URL_VARIABLE}, which ends in /api, and {AUTH_VARIABLE}."
            ) from error
        return True

    if not os.environ.get(URL_VARIABLE):
        processes.wait_until(settings, "prefect", answers)
    elif not answers():
        raise ServiceError(f"No Prefect server answers at {URL_VARIABLE}. Start it, or unset the variable.")
