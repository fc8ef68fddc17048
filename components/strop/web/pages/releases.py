"""Releases: what is in use, a lasting page for each proposal, and the decisions on them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from strop.conversations import NO_NUL
from strop.errors import InputError
from strop.llm import Refusal
from strop.release import Proposal, decisions, history, ledger, trials
from strop.web.pages.proposals import dossier, restoration
from strop.web.pages.visit import Acting, Typed, Visit, Visiting

router = APIRouter()
SHOWN_ENTRIES = 100


@router.get("/releases")
def show_releases(visit: Visiting, entry: int | None = None) -> Response:
    store = visit.store
    entries = ledger.history(store)
    return visit.page(
        "releases",
        undone=next((found for found in entries if (found.id, found.event) == (entry, "rollback")), None),
        proposals=ledger.pending(store),
        champions=history.reigns(store),
        trials=trials.latest(store),
        turned_down=history.turned_down(store, 5),
        # A promotion says no more than the approval before it.
        entries=[found for found in entries if found.event != "promotion"][::-1][:SHOWN_ENTRIES],
        most=SHOWN_ENTRIES,
    )


@router.get("/proposals/{proposal_id}")
def show_proposal(visit: Visiting, proposal_id: int) -> Response:
    proposal = _proposal(visit, proposal_id)
    visit = visit.about(proposal.goal)
    return visit.page("proposal", proposal=proposal, dossier=dossier(visit.store, proposal))


@router.post("/proposals/{proposal_id}")
def decide(
    visit: Acting,
    proposal_id: int,
    decision: Annotated[Literal["approve", "reject"], Form()],
    reason: Typed = "",
) -> Response:
    visit = visit.about(_proposal(visit, proposal_id).goal)
    act, status = (decisions.approve, "approved") if decision == "approve" else (decisions.reject, "rejected")
    try:
        act(visit.store, proposal_id, visit.person, reason)
    except InputError:
        # After a double click, what was asked for is done. The page says by whom.
        if ledger.proposal(visit.store, proposal_id).status != status:
            raise
    # The server catches up first, so that the very next response follows the decision.
    visit.service.follow_champions()
    return visit.redirect(f"/proposals/{proposal_id}")


@router.get("/rollback")
def ask_to_roll_back(visit: Visiting, asset: Annotated[str, Query(pattern=NO_NUL)]) -> Response:
    reign = next((row for row in history.reigns(visit.store) if row["name"] == asset), None)
    if reign is None:
        raise Refusal(404, f"No version of {asset[:200]} is in use, so there is nothing to roll back.")
    return visit.page("rollback", champion=reign, change=restoration(visit.store, reign))


@router.post("/rollback")
def roll_back(visit: Acting, asset: Typed, version: Annotated[int, Form()], reason: Typed = "") -> Response:
    """The form names the version that its page showed, so a second click cannot take out a second one."""
    try:
        entry = decisions.rollback(visit.store, asset, visit.person, reason, expected=version)
    except InputError:
        done = {(e.event, e.asset, e.version): e for e in ledger.history(visit.store)}
        if ("rollback", asset, version) not in done:
            raise
        entry = done["rollback", asset, version]
    visit.service.follow_champions()
    return visit.redirect("/releases", entry=entry.id)


def _proposal(visit: Visit, proposal_id: int) -> Proposal:
    try:
        return ledger.proposal(visit.store, proposal_id)
    except InputError as error:
        raise Refusal(
            404, f"There is no proposal {proposal_id}. Releases lists those that there are."
        ) from error
