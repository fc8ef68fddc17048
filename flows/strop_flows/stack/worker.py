"""Prefect's process worker. Before each poll it opens and ends approval runs, and skips missed runs."""

import asyncio
import logging
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import WorkerFlowRunResponse
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

from strop.errors import StropError
from strop.release import schedules
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.stack import approvals, deployments, processes

log = logging.getLogger(__name__)


class InPlace(ProcessJobConfiguration):
    def prepare_for_flow_run(self, *arguments: Any, **options: Any) -> None:
        """Run where the worker was started, to see the same strop.toml, and with no workspace to prepare."""
        self.working_dir = self.working_dir or Path.cwd()
        self.command = self.command or shlex.join([sys.executable, "-P", "-m", "prefect.engine"])
        super().prepare_for_flow_run(*arguments, **options)


# It stands in for Prefect's own worker of the same type, which Prefect would warn about.
with warnings.catch_warnings(action="ignore"):

    class Worker(ProcessWorker):
        job_configuration = InPlace
        store: Store

        async def get_and_submit_flow_runs(self) -> list[FlowRun]:
            try:
                with get_client(sync_client=True) as client:
                    await asyncio.to_thread(approvals.follow_proposals, self.store, client)
            except StropError as error:
                log.warning("%s", error)
            except ObjectNotFound:
                log.warning(
                    "The approval deployment is gone. Delete its strop_deployments variable and restart strop."
                )
            return await super().get_and_submit_flow_runs()

        async def _get_scheduled_flow_runs(self) -> list[WorkerFlowRunResponse]:
            due = await super()._get_scheduled_flow_runs()
            missed = {run.id for run in deployments.missed([entry.flow_run for entry in due])}
            for run_id in missed:
                await self.client.set_flow_run_state(
                    run_id, Cancelled(name="Skipped", message="A later run covers this one.")
                )
            return [entry for entry in due if entry.flow_run.id not in missed]


async def work(store: Store, pool: str) -> None:
    worker = Worker(pool, prefetch_seconds=0)
    worker.store = store
    await worker.start(printer=lambda _: processes.ready_path(store.settings, "worker").touch())


def main() -> None:
    store = open_store(load_settings())
    pool = deployments.register(store)
    schedules.expect(store)
    asyncio.run(work(store, pool))


if __name__ == "__main__":
    main()
