"""Register prefect.yaml's deployments, and thin out the runs that a sleeping machine missed."""

import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas import filters
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectAlreadyExists
from prefect.states import Cancelled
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


def skip_missed(client: SyncPrefectClient) -> None:
    """Of a schedule's overdue runs, leave only the latest. Every run covers all that came before it."""
    overdue = client.read_flow_runs(
        work_pool_filter=filters.WorkPoolFilter(name=filters.WorkPoolFilterName(any_=[POOL])),
        flow_run_filter=filters.FlowRunFilter(
            state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=[StateType.SCHEDULED])),
            tags=filters.FlowRunFilterTags(all_=["auto-scheduled"]),
            expected_start_time=filters.FlowRunFilterExpectedStartTime(before_=datetime.now(UTC)),
        ),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )
    kept = set()
    for run in overdue:
        if run.deployment_id in kept:
            client.set_flow_run_state(
                run.id, Cancelled(name="Skipped", message="A later run covers this one.")
            )
        kept.add(run.deployment_id)
