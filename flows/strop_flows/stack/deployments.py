"""Register prefect.yaml's deployments, and thin out the runs that a sleeping machine missed."""

import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

import yaml
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import VariableCreate, WorkPoolCreate
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectAlreadyExists, PrefectHTTPStatusError
from prefect.variables import Variable
from prefect.workers.process import ProcessWorker

import strop_flows
from strop.errors import ServiceError
from strop.store import Store, presence
from strop_flows.stack import addresses

POOL = "strop"
REGISTERED = "strop_deployments"
FIRST_HOME = "strop_home"
# In a checkout this is a link to the file at the root, and in a wheel a copy of it.
DEFINITIONS = Path(strop_flows.__file__).with_name("prefect.yaml")


def suffix(store: Store, client: SyncPrefectClient) -> str:
    """What ends this home's pool and deployment names: nothing for a server's first home, its id for others."""
    if str(client.api_url).startswith(f"{addresses.url(store.settings, 'prefect')}/"):
        return ""
    if (first := client.read_variable_by_name(FIRST_HOME)) is None:
        # Another home may get there first.
        with suppress(ObjectAlreadyExists, PrefectHTTPStatusError):
            client.create_variable(VariableCreate(name=FIRST_HOME, value=presence.home_id(store)))
        first = client.read_variable_by_name(FIRST_HOME)
    if first is None:
        raise ServiceError(
            f"Prefect did not keep the variable {FIRST_HOME}. Let this account write variables."
        )
    return "" if first.value == presence.home_id(store) else f"-{presence.home_id(store)}"


def register(store: Store) -> str:
    """Deploy, unless this release already has, and name the pool. A schedule edited in the UI stays as edited."""
    digest = f"{version('strop')} {sha256(DEFINITIONS.read_bytes()).hexdigest()}"
    with get_client(sync_client=True) as client:
        own = suffix(store, client)
        pool, registered = POOL + own, REGISTERED + own.replace("-", "_")
        if Variable.get(registered) == digest:
            return pool
        template = ProcessWorker.get_default_base_job_template()
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
    defined = yaml.safe_load(DEFINITIONS.read_text())
    for deployment in defined["deployments"]:
        deployment.update(name=deployment["name"] + own, work_pool={"name": pool})
    file = store.settings.folder("stack") / DEFINITIONS.name
    file.write_text(yaml.safe_dump(defined))
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all"]
    result = subprocess.run(
        [*command, "--prefect-file", file], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        raise ServiceError(f"`prefect deploy --all` failed:\n{result.stdout.strip()}")
    Variable.set(registered, digest, overwrite=True)
    return pool


def missed(due: list[FlowRun]) -> list[FlowRun]:
    """A schedule's overdue runs but the latest. Every run covers all that came before it."""
    scheduled = sorted((run for run in due if run.auto_scheduled), key=attrgetter("expected_start_time"))
    latest = {run.deployment_id: run.id for run in scheduled}
    return [run for run in scheduled if latest[run.deployment_id] != run.id]
