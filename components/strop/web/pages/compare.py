"""The Compare page: a blind vote on a pair of answers, or on one."""

import random
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request
from starlette.responses import Response

from strop.conversations import NO_NUL, Prompt
from strop.labels import ballots
from strop.reward import Claim, least_supported
from strop.web.pages.visit import Acting, Visiting

router = APIRouter()


@router.get("/compare")
def show_ballot(
    request: Request,
    visit: Visiting,
    did: Literal["vote", "nothing", "undo"] | None = None,
    to: int | None = None,
) -> Response:
    """`did` says what the last request did `to` which ballot."""
    store, person = visit.store, visit.person
    visit.service.journal.flush()
    review = ballots.next_review(store, person, random.SystemRandom())
    request.state.second_answers.want(store)
    voted = ballots.review(store, person, to) if to else None
    voted = voted if voted and voted.vote else None
    return visit.page(
        "compare",
        review=review,
        did=did,
        voted=voted,
        doubt=_doubt(voted) if voted and voted.vote != "skip" else None,
        **ballots.progress_of(store, person),
    )


@router.post("/compare/{review_id}")
def cast_vote(
    visit: Acting,
    review_id: int,
    vote: Annotated[ballots.Vote, Form()],
    comment: Annotated[str, Form(max_length=2000, pattern=NO_NUL)] = "",
) -> Response:
    stands = ballots.vote(visit.store, visit.person, review_id, vote, comment)
    return visit.redirect("/compare", did="vote" if stands == vote else "nothing", to=review_id)


@router.post("/compare/{review_id}/undo")
def undo_vote(visit: Acting, review_id: int) -> Response:
    ballots.undo(visit.store, visit.person, review_id)
    return visit.redirect("/compare", did="undo")


def _doubt(review: ballots.Review) -> Claim | None:
    """Of all that the answers say, the sentence that the prompt's passages support the least."""
    return least_supported(Prompt.of(review.messages, conversation=0).text, f"{review.a}\n{review.b or ''}")
