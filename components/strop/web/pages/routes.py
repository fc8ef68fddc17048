"""The routes that people use: Overview, Compare and Releases."""

import getpass
import random
import threading
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request
from starlette.responses import RedirectResponse, Response

from strop.conversations import NO_NUL, activity
from strop.labels import ballots, count_labels
from strop.release import decisions, history, ledger
from strop.sharpen import stored_standings
from strop.store import Store
from strop.web.pages import overview
from strop.web.pages.charts import Axis
from strop.web.pages.proposals import dossier
from strop.web.pages.rendering import html
from strop.web.service import Running, Service

router = APIRouter()
# Panels that run a model take turns, so a reload finds the first visit's vectors cached.
_modelling = threading.Lock()
Typed = Annotated[str, Form(max_length=1000, pattern=NO_NUL)]


@dataclass(frozen=True)
class Visit:
    service: Service
    store: Store
    person: str
    kept: dict[str, str]
    """The query that every link keeps: the goal, if it is not the server's own."""

    def page(self, title: str, **values: Any) -> Response:
        goal = self.store.settings.goal
        return html(
            title.lower(),
            title=title,
            person=self.person,
            query=f"?{urlencode(self.kept)}" if self.kept else "",
            goal=goal,
            goals=sorted({goal, self.service.store.settings.goal, *self.store.goals()}),
            waiting=len(ledger.pending(self.store)),
            Axis=Axis,
            **values,
        )

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(f"{path}?{urlencode(self.kept | query)}".removesuffix("?"), 303)

    def decided(self, entry: ledger.Entry) -> Response:
        """The server catches up first, so that the very next response follows the decision."""
        self.service.follow_champions()
        return self.redirect("/releases", entry=entry.id)


def _visit(request: Request, service: Running, goal: Annotated[str, Query(pattern=NO_NUL)] = "") -> Visit:
    store = service.store.changed(goal=goal) if goal else service.store
    return Visit(service, store, request.state.person or getpass.getuser(), {"goal": goal} if goal else {})


Visiting = Annotated[Visit, Depends(_visit)]


@router.get("/")
def show_overview(visit: Visiting) -> Response:
    store = visit.store
    measure, steps = overview.accuracy_history(store)
    return visit.page(
        "Overview",
        counts=activity.counts(store) | {"labels": count_labels(store)},
        champions=history.reigns(store),
        measure=measure,
        steps=steps,
        standings=stored_standings(store),
        base_url=f"{store.settings.serve.url}/v1",
    )


@router.get("/panels/agreement")
def show_agreement(visit: Visiting) -> Response:
    with _modelling:
        return html("agreement", agreement=overview.agreement(visit.store))


@router.get("/panels/map")
def show_map(visit: Visiting) -> Response:
    with _modelling:
        sources, points = overview.output_map(visit.store)
    return html("map", sources=sources, points=points)


@router.get("/compare")
def show_pair(visit: Visiting) -> Response:
    review = ballots.next_review(visit.store, visit.person, random.SystemRandom())
    return visit.page("Compare", review=review, **ballots.progress_of(visit.store, visit.person))


@router.post("/compare/{review_id}")
def cast_vote(visit: Visiting, review_id: int, vote: Annotated[ballots.Vote, Form()]) -> Response:
    ballots.vote(visit.store, visit.person, review_id, vote)
    return visit.redirect("/compare")


@router.post("/compare/{review_id}/undo")
def undo_vote(visit: Visiting, review_id: int) -> Response:
    ballots.vote(visit.store, visit.person, review_id, None)
    return visit.redirect("/compare")


@router.get("/releases")
def show_releases(visit: Visiting, entry: int | None = None) -> Response:
    store = visit.store
    entries = ledger.history(store)
    return visit.page(
        "Releases",
        decided=next((found for found in entries if found.id == entry), None),
        dossiers=[dossier(store, proposal) for proposal in ledger.pending(store)],
        champions=history.reigns(store),
        turned_down=history.turned_down(store, 5),
        entries=entries,
    )


@router.post("/proposals/{proposal_id}")
def decide(
    visit: Visiting,
    proposal_id: int,
    decision: Annotated[Literal["approve", "reject"], Form()],
    reason: Typed = "",
) -> Response:
    act = decisions.approve if decision == "approve" else decisions.reject
    return visit.decided(act(visit.store, proposal_id, visit.person, reason))


@router.post("/rollback")
def roll_back(visit: Visiting, asset: Typed, version: Annotated[int, Form()], reason: Typed = "") -> Response:
    """The form names the version that its page showed, so a second click cannot take out a second one."""
    return visit.decided(decisions.rollback(visit.store, asset, visit.person, reason, expected=version))
