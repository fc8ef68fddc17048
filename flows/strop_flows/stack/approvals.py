"""Keep Prefect's approval runs in step with the ledger, and the ledger with what was confirmed in them."""

import logging
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.input import keyset_from_base_key
from prefect.states import Cancelled, Completed, Failed, State
from pydantic import ValidationError

from strop.errors import InputError, ServiceError
from strop.release import proposal_statuses
from strop.store import Store, presence
from strop_flows import approval
from strop_flows.stack import deployments

log = logging.getLogger(__name__)

DEPLOYMENT = "approval/approval"
TAG = "strop-approval"
ANSWER = keyset_from_base_key(f"suspended-{approval.FORM}")["response"]
UNFINISHED = [StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING, StateType.PAUSED]
# Showing the form takes seconds. A run that has been at it for this long died with its worker.
STUCK = timedelta(minutes=3)
# Prefect's dashboard shows the last day's runs.
SHOWN = timedelta(hours=23)


def follow_proposals(store: Store, client: SyncPrefectClient) -> None:
    """Give each pending proposal of any goal one waiting run, and end the runs of those that are decided."""
    deployment = collect_answers(store, client)
    unfinished = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=UNFINISHED))
    runs, statuses = _runs(client, deployment, state=unfinished), proposal_statuses(store)
    waiting, replaced = set(), {run.parameters["proposal"]: run.id for run in runs}
    for run in runs:
        if ending := _ending(store, run, statuses.get(run.parameters["proposal"])):
            client.set_flow_run_state(run.id, ending, force=True)
        else:
            waiting.add(run.parameters["proposal"])
    for proposal, status in statuses.items():
        if status == "pending" and proposal not in waiting:
            # Two workers make one run, and a run that keeps failing is replaced once a minute.
            occasion = replaced.get(proposal) or f"{datetime.now(UTC):%F %R}"
            client.create_flow_run_from_deployment(
                deployment,
                parameters={"proposal": proposal},
                name=f"proposal-{proposal}",
                tags=[TAG],
                idempotency_key=f"{presence.home_id(store)} proposal {proposal} {occasion}",
            )


def collect_answers(store: Store, client: SyncPrefectClient) -> UUID:
    """Write every confirmed form to the ledger, whatever became of its run. Returns the deployment's id.

    Prefect stores the answer before it says "resumed", but the run may be stopped before it reads it.
    """
    deployment = client.read_deployment_by_name(DEPLOYMENT + deployments.suffix(store, client)).id
    pending = [f"proposal-{n}" for n, status in proposal_statuses(store).items() if status == "pending"]
    for run in _runs(client, deployment, name=filters.FlowRunFilterName(any_=pending)) if pending else []:
        for stored in client.filter_flow_run_input(run.id, ANSWER, 1, set()):
            proposal = run.parameters["proposal"]
            try:
                approval.decide(store, proposal, approval.Decision.model_validate_json(stored.value))
            except (InputError, ValidationError) as error:
                # A refused answer must not take effect later, when whoever gave it has been told otherwise.
                client.set_flow_run_state(run.id, Failed(name="Refused", message=str(error)), force=True)
                client.delete_flow_run_input(run.id, ANSWER)
            except ServiceError as error:
                log.warning("The decision on proposal %s waits: %s", proposal, error)
            else:
                outcome = approval.decided(store, proposal)
                client.set_flow_run_state(
                    run.id, Completed(name=outcome.name, message=outcome.message), force=True
                )
    return deployment


def _runs(client: SyncPrefectClient, deployment: UUID, **conditions: object) -> list[FlowRun]:
    ours = filters.FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment]}} | conditions)
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=ours, offset=len(runs)):
        runs += page
    return runs


def _ending(store: Store, run: FlowRun, status: str | None) -> State | None:
    """The state in which to end a run, if it should end."""
    age = datetime.now(UTC) - run.state.timestamp if run.state else timedelta()
    if run.state_type in (StateType.PENDING, StateType.RUNNING):
        lost: State = Cancelled(name="Lost", message="Its process died. A pending proposal gets another run.")
        return lost if age > STUCK else None
    if status is None:
        return Cancelled(name="Gone", message="The ledger has no such proposal.")
    if status != "pending":
        outcome = approval.decided(store, run.parameters["proposal"])
        return Cancelled(name=outcome.name, message=outcome.message)
    renewed: State = Cancelled(
        name="Renewed", message="A newer run waits in its place, where the dashboard shows it."
    )
    return renewed if run.state_type == StateType.PAUSED and age > SHOWN else None
