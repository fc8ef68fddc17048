"""Register prefect.yaml's deployments, and thin out the runs that a sleeping machine missed."""

import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectAlreadyExists
from prefect.variables import Variable
from prefect.workers.process import ProcessWorker

import strop_flows
from strop.errors import ServiceError

POOL = "strop"
REGISTERED = "strop_deployments"
# In a checkout this is a link to the file at the root, and in a wheel a copy of it.
DEFINITIONS = Path(strop_flows.__file__).with_name("prefect.yaml")


def register() -> None:
    """Deploy, unless this release already has. So a schedule that was edited in the UI stays as edited."""
    digest = f"{version('strop')} {sha256(DEFINITIONS.read_bytes()).hexdigest()}"
    if Variable.get(REGISTERED) == digest:
        return
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all"]
    result = subprocess.run(
        [*command, "--prefect-file", DEFINITIONS],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise ServiceError(f"`prefect deploy --all` failed:\n{result.stdout.strip()}")
    Variable.set(REGISTERED, digest, overwrite=True)


def missed(due: list[FlowRun]) -> list[FlowRun]:
    """A schedule's overdue runs but the latest. Every run covers all that came before it."""
    scheduled = sorted((run for run in due if run.auto_scheduled), key=attrgetter("expected_start_time"))
    latest = {run.deployment_id: run.id for run in scheduled}
    return [run for run in scheduled if latest[run.deployment_id] != run.id]
