"""The list of conversations, and one conversation's page, where a reviewer can rate, comment, correct or delete."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from pydantic import AwareDatetime, BaseModel, Field, field_validator
from starlette.responses import Response

from strop.conversations import (
    MAX_COMMENT,
    NO_NUL,
    Feedback,
    Forgotten,
    Name,
    conversation_responses,
    read_conversations,
    record_feedback,
    search,
    trends,
    withdraw_rating,
)
from strop.errors import InputError
from strop.forgetting import doubt, forget
from strop.llm import Refusal
from strop.mining import stored_causes
from strop.release import history
from strop.web.pages.turns import turns, unanswered
from strop.web.pages.visit import Acting, Visit, Visiting

router = APIRouter()
LISTED = 25
SHOWN_TURNS = 20
Day = Annotated[date, Field(gt=date(1900, 1, 1), lt=date(9000, 1, 1))]
Act = Literal["good", "bad", "unrate", "comment", "correct"]


class Asked(BaseModel):
    """The search form's fields."""

    q: str = Field("", max_length=500, pattern=NO_NUL)
    feedback: search.Said | None = None
    score: Literal["low", "high"] | None = None
    version: str | None = Field(None, pattern=r"^(improved|[^\x00]+:[0-9]{1,9})$")
    since: Day | None = None
    until: Day | None = None
    cause: Name | None = None
    """The id of a response among that cause's complaints."""
    before: AwareDatetime | None = None
    last: int = Field(0, ge=-(2**63), lt=2**63)
    """With `before`, the time and id of the last conversation on the page before."""
    deleted: bool = False
    unsure: int = 0
    """How many conversations that deletion kept, as they may be another caller's."""

    @field_validator("feedback", "score", "version", "since", "until", "cause", mode="before")
    @classmethod
    def _blank(cls, value: object) -> object:
        return value or None


@router.get("/conversations")
def show_list(visit: Visiting, asked: Annotated[Asked, Query()]) -> Response:
    store = visit.store
    visit.service.journal.flush()
    causes = stored_causes(store) if asked.cause else ()
    cause = next((each for each in causes if any(f.transcript == asked.cause for f in each.failures)), None)
    asset, _, number = (asked.version or "").rpartition(":")
    wanted = search.Filter(
        asked.q,
        asked.feedback,
        asked.score,
        version=(asset, int(number)) if asset else None,
        improved=asked.version == "improved",
        responses=[f.transcript for f in cause.failures] if cause else [asked.cause] if asked.cause else None,
        since=datetime.combine(asked.since, time()).astimezone() if asked.since else None,
        until=datetime.combine(asked.until + timedelta(1), time()).astimezone() if asked.until else None,
    )
    scorer = trends.scorer_in_use(store)
    found = search.find(
        store, wanted, scorer, LISTED + 1, (asked.before, asked.last) if asked.before else None
    )
    return visit.page(
        "conversations",
        asked=asked,
        filters=asked.model_dump(exclude={"before", "last", "deleted", "unsure"}, exclude_defaults=True),
        terms=wanted.terms,
        cause=cause,
        doubt=doubt(Forgotten(unsure=asked.unsure)) if asked.unsure else "",
        listed=found[:LISTED],
        more=len(found) > LISTED,
        scorer=scorer,
        versions=history.promoted(store),
        base_url=f"{store.settings.serve.url}/v1",
    )


@router.get("/conversations/{conversation_id}")
def show_conversation(
    visit: Visiting, conversation_id: int, turn: Annotated[int, Query(ge=1)] = 1, did: Act | None = None
) -> Response:
    store, about = visit.store, _described(visit, conversation_id)
    every = turns(conversation_responses(store, conversation_id))
    start = min(turn - 1, max(len(every) - 1, 0)) // SHOWN_TURNS * SHOWN_TURNS
    shown = every[start : start + SHOWN_TURNS]
    whole = read_conversations(store, [conversation_id]).get(conversation_id)
    return visit.page(
        "conversation",
        about=about,
        turns=shown,
        total=len(every),
        part=SHOWN_TURNS,
        rest=unanswered(whole.messages, every) if whole and start + SHOWN_TURNS >= len(every) else [],
        scores=trends.scores_of(store, [each.response.id for each in shown]),
        did=did,
        did_to=turn,
        longest_comment=MAX_COMMENT,
    )


@router.post("/conversations/{conversation_id}/turns/{turn}")
def review_answer(
    visit: Acting,
    conversation_id: int,
    turn: int,
    response: Annotated[Name, Form()],
    act: Annotated[Act, Form()],
    text: Annotated[str, Form(pattern=NO_NUL, max_length=200_000)] = "",
) -> Response:
    text = text.replace("\r\n", "\n")
    if act == "comment" and not 0 < len(text.strip()) <= MAX_COMMENT:
        raise InputError(f"A comment needs some text, and at most {MAX_COMMENT:,} characters.")
    if act == "unrate":
        with visit.store.transaction() as connection:
            withdraw_rating(connection, response, visit.person)
    else:
        said = {"comment": {"comment": text}, "correct": {"correction": text}}.get(
            act, {"thumb": act == "good"}
        )
        given = Feedback.model_validate({"response_id": response, "rater": visit.person, **said})
        record_feedback(visit.store, given, "picked")
    return visit.redirect(f"/conversations/{conversation_id}", f"answer-{turn}", turn=turn, did=act)


@router.get("/conversations/{conversation_id}/delete")
def ask_to_delete(visit: Visiting, conversation_id: int) -> Response:
    return visit.page("delete", about=_described(visit, conversation_id))


@router.post("/conversations/{conversation_id}/delete")
def delete(visit: Acting, conversation_id: int) -> Response:
    """One that is already gone, as after a double click, is reported the same."""
    visit.service.journal.flush()
    forgotten = forget(visit.store, conversation=conversation_id)
    return visit.redirect("/conversations", deleted=1, unsure=forgotten.unsure or None)


def _described(visit: Visit, conversation_id: int) -> search.Listed:
    if (found := search.describe(visit.store, conversation_id)) is None:
        raise Refusal(404, "This goal has no such conversation. It may have been deleted.")
    return found
