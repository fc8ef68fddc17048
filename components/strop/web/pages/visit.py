"""One request for a page: who asks, about which goal, and whether they may act."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Form, Query, Request
from starlette.responses import RedirectResponse, Response

from strop.conversations import NO_NUL
from strop.errors import StropError
from strop.llm import Refusal
from strop.release import ledger
from strop.store import Store
from strop.web import sign_ins
from strop.web.pages.frame import Frame
from strop.web.pages.rendering import error_page, html
from strop.web.service import Service

SCRIPT = "a script"
"""Who acts when the password comes as a bearer token, which has no name."""
Typed = Annotated[str, Form(max_length=1000, pattern=NO_NUL)]
Width = Annotated[int, Query(ge=200, le=4000)]
"""Of a chart, in pixels."""


@dataclass(frozen=True)
class Visit:
    service: Service
    store: Store
    frame: Frame

    @classmethod
    def of(cls, service: Service, person: str, goal: str) -> "Visit":
        """A goal that does not exist gives the server's own."""
        served = service.store.settings.goal
        goals = sorted({served, *service.store.goals()})
        store = service.store.changed(goal=goal) if goal in goals and goal != served else service.store
        waiting = len(ledger.pending(store))
        return cls(service, store, Frame(person, store.settings.goal, served, goals, waiting))

    @property
    def person(self) -> str:
        return self.frame.person

    def about(self, goal: str) -> "Visit":
        return self if goal == self.frame.goal else Visit.of(self.service, self.person, goal)

    def page(self, template: str, /, **values: Any) -> Response:
        return html(template, self.frame, **values)

    def redirect(self, path: str, anchor: str = "", /, **query: object) -> Response:
        return RedirectResponse(self.frame.link(path, **query) + (anchor and f"#{anchor}"), 303)


def explained(request: Request, status: int, message: str) -> Response:
    """An error page that keeps the goal and the person, as far as they can be known."""
    visit = getattr(request.state, "visit", None)
    if visit is None and request.state.admitted:
        with suppress(StropError, Refusal):
            visit = _visit(request)
    return error_page(status, message, visit.frame if visit else None)


def _visit(request: Request) -> Visit:
    state, goal = request.state, request.query_params.get("goal", "")
    if state.sign_in:
        person = state.sign_in.name
    else:
        person = sign_ins.known_as(state.service.store, state.name) if state.name else SCRIPT
    state.visit = visit = Visit.of(state.service, person, goal)
    if goal and goal != visit.frame.goal:
        raise Refusal(404, f"There is no goal named “{goal[:200]}”. Choose one from the list at the top.")
    return visit


def _acting(request: Request, visit: "Visiting", pen: Typed = "") -> Visit:
    if request.state.name == "" and not request.state.sign_in:
        raise Refusal(400, "Send your name with the password. It goes on all that you decide.")
    given = sign_ins.hashed(visit.store.settings, pen)
    if request.state.sign_in and not secrets.compare_digest(given, request.state.sign_in.pen):
        raise Refusal(403, "This browser has lost part of its sign-in. Sign out, and then in again.")
    return visit


Visiting = Annotated[Visit, Depends(_visit)]
Acting = Annotated[Visit, Depends(_acting)]
