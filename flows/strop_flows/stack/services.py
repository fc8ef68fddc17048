"""The whole stack of one home, started and stopped together."""

import http.client
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from strop.release import decisions, proposal_statuses
from strop.settings import Settings
from strop.store import embedded, open_store
from strop_flows import orchestration
from strop_flows.stack import addresses, mlflow_server, processes

log = logging.getLogger(__name__)

# In the order in which they stop: the keeper would restart the others, and the worker needs Prefect.
NAMES = ("keeper", "worker", "endpoint", "mlflow", "prefect")
POLL_SECONDS = 3


@dataclass(frozen=True)
class Stack:
    prefect_url: str
    mlflow_url: str | None
    strop_url: str


def up(settings: Settings) -> Stack:
    """Start what is not running, all at once, and wait until each part answers."""
    orchestration.start_early(settings)
    with open_store(settings) as store:
        decisions.reconcile(store)
    if "prefect" not in wanted():
        orchestration.check(settings)
    start(settings)
    for name, health in health_urls(settings).items():
        processes.wait_until(settings, name, partial(answers, health))
    processes.wait_until(settings, "worker", processes.ready_path(settings, "worker").exists)
    processes.start(settings, "keeper", lambda: processes.Launch("strop_flows.stack.keeper"))
    return Stack(prefect_url(settings), addresses.mlflow_url(settings), _endpoint_url(settings))


def wanted() -> list[str]:
    """The services that `up` runs: all but those for which the user has a server."""
    own = {"prefect": os.environ.get(orchestration.URL_VARIABLE), "mlflow": addresses.own_mlflow()}
    return [name for name in NAMES if not own.get(name)]


def start(settings: Settings) -> list[str]:
    """Start the services that are not running, apart from the keeper, and name them."""
    missing = [name for name in wanted() if name != "keeper" and not processes.running(settings, name)]
    orchestration.start_early(settings)
    if "mlflow" in missing:
        mlflow_server.start(settings)
    start_worker(settings)
    processes.start(settings, "endpoint", partial(_endpoint, settings))
    return missing


def stop(settings: Settings) -> list[str]:
    """Stop everything that strop started for this home, and name what was running."""
    if not settings.home.exists():
        return []
    stopped: list[str] = []
    for name in NAMES:
        if name == "prefect" and ("worker" in stopped or processes.running(settings, name)):
            _collect_answers(settings)
        if processes.stop(settings, name):
            stopped.append(name)
    return [*stopped, "postgres"] if embedded.stop(settings) else stopped


def _collect_answers(settings: Settings) -> None:
    """Record what was confirmed in Prefect since the worker last looked. A failure must not keep strop up."""
    try:
        with open_store(settings) as store:
            if "pending" not in proposal_statuses(store).values():
                return
            with orchestration.orchestrated(settings):
                from prefect.client.orchestration import get_client
                from prefect.exceptions import ObjectNotFound

                from strop_flows.stack import approvals

                # Without `strop up` there has been no deployment, and so no form.
                with get_client(sync_client=True) as client, suppress(ObjectNotFound):
                    approvals.collect_answers(store, client)
    except Exception as error:
        log.warning("Any decision just made in Prefect will be recorded at the next `strop up`. %s", error)


def health_urls(settings: Settings) -> dict[str, str]:
    urls = {
        "prefect": f"{addresses.url(settings, 'prefect')}/api/health",
        "mlflow": f"{addresses.url(settings, 'mlflow')}/health",
        "endpoint": f"{_endpoint_url(settings)}/health",
    }
    # Asking would make MLflow load, which it does for its first visitor.
    asleep = set() if processes.ready_path(settings, "mlflow").exists() else {"mlflow"}
    return {name: url for name, url in urls.items() if name in set(wanted()) - asleep}


def answers(url: str) -> bool:
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=2)
    try:
        connection.request("GET", address.path)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def start_worker(settings: Settings) -> None:
    polling = {"PREFECT_WORKER_QUERY_SECONDS": str(POLL_SECONDS)}
    environment = polling | dict(os.environ) | orchestration.client_settings(settings)
    processes.start(settings, "worker", lambda: processes.Launch("strop_flows.stack.worker", (), environment))


def _endpoint(settings: Settings) -> processes.Launch:
    """It gets the default port if that was free when this home first asked, or the one that the user set."""
    port, default = settings.serve.port, type(settings.serve)().port
    with addresses.listen(settings, "endpoint", None if port == default else port, default) as listener:
        chosen = {"STROP_SERVE__PORT": str(listener.getsockname()[1])}
    return processes.Launch("strop_flows.cli", ["serve"], os.environ | chosen)


def _endpoint_url(settings: Settings) -> str:
    return settings.changed(serve={"port": addresses.last_port(settings, "endpoint")}).serve.url


def prefect_url(settings: Settings) -> str:
    api = orchestration.client_settings(settings)[orchestration.URL_VARIABLE]
    return addresses.without_credentials(api).removesuffix("/api")
