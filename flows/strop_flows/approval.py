"""Approval in Prefect's UI: one small suspended run for each pending proposal."""

from typing import Literal

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput
from prefect.runtime import flow_run
from pydantic import Field

from strop.errors import InputError, ServiceError
from strop.release import Outcome, decisions, ledger, mlflow_verdicts, outcomes, tracking, wording
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.outcomes import flow
from strop_flows.stack import addresses

FORM = "decision"


class Decision(RunInput):
    decision: Literal["approve", "reject"]
    who: str = Field(min_length=1, title="Your name")
    why: str = Field("", title="Reason, for the ledger")


@flow(name="approval", flow_run_name="proposal-{proposal}")
def approval_flow(proposal: int) -> None:
    """Wait for a person to approve or reject one proposal. On resuming, it runs again from the top."""
    with open_store(load_settings()) as store:
        found = ledger.proposal(store, proposal)
        if found.status == "pending":
            evidence = describe(store, found)
            if flow_run.run_count <= 1:
                create_markdown_artifact(evidence, key="verdict")
                get_run_logger().info("%s To decide, choose Resume in the ⋮ menu.", wording.sentence(found))
            form = Decision.with_initial_data(description=evidence)
            decide(store, proposal, suspend_flow_run(wait_for_input=form, key=FORM))
        outcomes.note(decided(store, proposal))


def decide(store: Store, proposal: int, answer: Decision) -> None:
    """Write an answer to the ledger, unless the proposal has been decided, by this same answer or otherwise."""
    act = decisions.approve if answer.decision == "approve" else decisions.reject
    try:
        act(store, proposal, f"{answer.who} (in Prefect)", answer.why)
    except InputError:
        if ledger.proposal(store, proposal).status == "pending":
            raise


def decided(store: Store, proposal: int) -> Outcome:
    """What the ledger says of a proposal that is no longer pending."""
    found = ledger.proposal(store, proposal)
    how = "is stale: the champion has changed"
    for entry in ledger.history(store.changed(goal=found.goal)):
        if entry.proposal == proposal and entry.event in ("approval", "rejection"):
            how = (
                f"was {found.status} by {entry.actor}{': ' if entry.reason else ''}{entry.reason.rstrip('.')}"
            )
    page = wording.page_url(store.settings, proposal)
    return Outcome(found.status.capitalize(), f"Proposal {proposal} (goal {found.goal}) {how}. {page}")


def describe(store: Store, proposal: ledger.Proposal) -> str:
    """The evidence, as the Markdown above the form."""
    page = wording.page_url(store.settings, proposal.id)
    return wording.markdown(
        proposal, {f"Proposal {proposal.id}": page, "Compare in MLflow": comparison_url(store, proposal)}
    )


def comparison_url(store: Store, proposal: ledger.Proposal) -> str | None:
    """None without MLflow, which a decision does not need."""
    if not (server := addresses.mlflow_url(store.settings)):
        return None
    try:
        with tracking.failures():
            return (
                f"{server}/{mlflow_verdicts.comparison_path(store, outcomes.attempt_of(store, proposal.id))}"
            )
    except ServiceError:
        return None
