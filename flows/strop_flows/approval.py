"""Approval in Prefect's UI: one small suspended run for each pending proposal."""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import urlencode

from prefect import flow, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput
from prefect.states import Cancelled
from pydantic import Field

from strop.release import assets, decisions, ledger, proposal_statuses
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.stack import addresses

DEPLOYMENT = "approval/approval"
TAG = "strop-approval"
UNFINISHED = [StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING, StateType.PAUSED]
# Showing the form takes seconds. A run that has been at it for this long died with its worker.
STUCK = timedelta(minutes=3)


class Decision(RunInput):
    decision: Literal["approve", "reject"]
    who: str = Field(min_length=1, title="Your name")
    why: str = Field("", title="Reason, for the ledger")


@flow(name="approval", flow_run_name="proposal-{proposal}")
def approval_flow(proposal: int) -> None:
    """Wait for a person to approve or reject one proposal. On resuming, it runs again from the top."""
    with open_store(load_settings()) as store:
        found = ledger.proposal(store, proposal)
        if found.status != "pending":
            return get_run_logger().warning(
                f"Proposal {proposal} is already {found.status}, so nothing was done."
            )
        get_run_logger().info("To see the evidence and decide, choose Resume in the ⋮ menu of this run.")
        form = Decision.with_initial_data(description=describe(store, found))
        answer = suspend_flow_run(wait_for_input=form, key="decision")
        decide = decisions.approve if answer.decision == "approve" else decisions.reject
        decide(store, proposal, f"{answer.who} (in Prefect)", answer.why)


def describe(store: Store, proposal: ledger.Proposal) -> str:
    """The evidence, as the Markdown above the form."""
    verdict = proposal.verdict
    incumbent = (
        f"Champion, version {proposal.champion}" if proposal.champion else verdict.against.capitalize()
    )
    scores = {
        f"Candidate, version {proposal.version}": verdict.candidate.percent(),
        incumbent: verdict.incumbent.percent(),
        "Lead": verdict.lead.percent(signed=True),
    }
    marks = {True: "passed", False: "failed", None: "unsettled"}
    lines = [
        f"**{_literal(proposal.asset)}**, goal {_literal(proposal.goal)}: proposal {proposal.id}",
        "",
        "| | Score and interval |",
        "| --- | --- |",
        *(f"| {_literal(name)} | {_literal(score)} |" for name, score in scores.items()),
        "",
        f"On {verdict.lead.n:,} test examples in {verdict.lead.groups:,} groups. "
        f"The lead's interval is {100 * (1 - 2 * verdict.alpha):.3g}%.",
        "" if verdict.verified else "\n**Unverified:** the scores come from what did the selecting.\n",
        *(f"- {_literal(c.name)}, {marks[c.passed]}: {_literal(c.detail)}" for c in verdict.constraints),
    ]
    if link := comparison_url(store, proposal):
        lines += ["", f"[Compare in MLflow]({link})"]
    return "\n".join(lines)


def comparison_url(store: Store, proposal: ledger.Proposal) -> str | None:
    """MLflow's page with the candidate's run beside the champion's."""
    from strop.release import tracking

    if not (server := addresses.mlflow_url(store.settings)):
        return None
    store = store.changed(goal=proposal.goal)
    numbers = filter(None, [proposal.version, proposal.champion])
    runs = ",".join(f'"{assets.version(store, proposal.asset, number).run_id}"' for number in numbers)
    query = urlencode({"runs": f"[{runs}]", "experiments": f'["{tracking.experiment_id(store)}"]'})
    return f"{server}/#/compare-runs?{query}"


def follow_proposals(store: Store, client: SyncPrefectClient) -> None:
    """Give each pending proposal of any goal one waiting run, and end the runs of those decided elsewhere."""
    unfinished = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=UNFINISHED))
    ours = filters.FlowRunFilter(tags=filters.FlowRunFilterTags(all_=[TAG]), state=unfinished)
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=ours, offset=len(runs)):
        runs += page
    statuses = proposal_statuses(store)
    waiting = set()
    for run in runs:
        if ending := _ending(run, statuses.get(run.parameters["proposal"], "gone")):
            client.set_flow_run_state(run.id, Cancelled(name=ending[0], message=ending[1]), force=True)
        else:
            waiting.add(run.parameters["proposal"])
    for proposal, status in statuses.items():
        if status == "pending" and proposal not in waiting:
            client.create_flow_run_from_deployment(
                client.read_deployment_by_name(DEPLOYMENT).id,
                parameters={"proposal": proposal},
                name=f"proposal-{proposal}",
                tags=[TAG],
                # Two workers make one run, and a run that keeps failing is replaced once a minute.
                idempotency_key=f"proposal {proposal} {datetime.now(UTC):%F %R}",
            )


def _ending(run: FlowRun, status: str) -> tuple[str, str] | None:
    """The name and message with which to end a run, if it should end."""
    if run.state and run.state_type in (StateType.PENDING, StateType.RUNNING):
        stuck = datetime.now(UTC) - run.state.timestamp > STUCK
        return ("Lost", "Its process died. A pending proposal gets another run.") if stuck else None
    return (
        None if status == "pending" else (status.capitalize(), f"The proposal is {status}, outside this run.")
    )


def _literal(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([^\w\s]|_)", r"\\\1", " ".join(text.split()))
