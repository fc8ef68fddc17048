"""What a caller says of a response: find the response, and store the opinion."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from strop.conversations.conversation import Logged, Opinion, Review, parted
from strop.conversations.filing import history_key, system_key
from strop.conversations.log import DATABASE_WAIT
from strop.conversations.opinions import give_opinion, prefer
from strop.conversations.packing import stored_name
from strop.conversations.reading import read_responses
from strop.conversations.records import Origin, message_text
from strop.conversations.saving import MAX_TEXT
from strop.conversations.splits import settle
from strop.errors import InputError
from strop.llm import Messages
from strop.store import Connection, Store

NO_NUL = r"^[^\x00]*$"
MAX_COMMENT = 10_000
Name = Annotated[str, Field(max_length=200, pattern=NO_NUL)]
Text = Annotated[str, Field(max_length=MAX_TEXT, pattern=NO_NUL)]
VERDICTS = ("thumb", "rating", "score", "better_than", "same_as", "correction")


class UnknownResponse(InputError):
    """No stored response is the one that the feedback is about."""


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    response_id: Name | None = None
    messages: Messages | None = None
    """In place of the id, for a client that cannot read it: the conversation, ending with the answer."""
    user: Text | None = None
    conversation: Text | None = None
    """With `user`, it tells apart callers whose messages are the same."""
    rater: Name = ""
    origin: Origin | None = None
    """Unless it is given, a `score` is a program's (`checks`), and all else a person's."""
    thumb: Literal["up", "down"] | StrictBool | None = None
    rating: int | None = Field(None, ge=1, le=5, strict=True)
    score: float | None = Field(None, ge=0, le=1, strict=True)
    better_than: Name | None = None
    same_as: Name | None = None
    correction: Text | None = None
    comment: str | None = Field(None, max_length=MAX_COMMENT)

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.response_id is None) == (self.messages is None):
            raise ValueError("give exactly one of response_id, messages")
        verdicts = sum(getattr(self, name) is not None for name in VERDICTS)
        if verdicts > 1 or not (verdicts or (self.comment or "").strip()):
            raise ValueError(f"give exactly one of {', '.join(VERDICTS)}, or only a comment")
        return self

    def opinion(self) -> Opinion:
        origin = self.origin or ("people" if self.score is None else "checks")
        rest = {"comment": (self.comment or "").strip(), "rater": self.rater, "origin": origin}
        if self.correction is not None:
            return Opinion("correction", 0.0, correction=self.correction, **rest)  # type: ignore[arg-type]
        kind, outcome = next(
            (kind, outcome)
            for given, kind, outcome in (
                (self.thumb, "rating", float(self.thumb in ("up", True))),
                (self.rating, "rating", ((self.rating or 1) - 1) / 4),
                (self.score, "score", self.score),
                (self.better_than, "preference", 1.0),
                (self.same_as, "preference", 0.5),
                (self.comment, "comment", None),
            )
            if given is not None
        )
        return Opinion(kind, outcome, stars=self.rating, **rest)  # type: ignore[arg-type]


def record_feedback(store: Store, given: Feedback, review: Review = "") -> tuple[str, str]:
    """Commit it, replacing this rater's earlier word. Returns the response's id and the feedback's kind."""
    opinion = replace(given.opinion(), review=review)
    with store.transaction(DATABASE_WAIT) as connection:
        named = _matching(store, connection, given) if given.response_id is None else given.response_id
        other = given.better_than if given.same_as is None else given.same_as
        response, *rivals = _responses(store, connection, [named] if other is None else [named, other])
        if rivals:
            _check_rivals(response, rivals[0])
            prefer(store, connection, response, rivals[0], opinion)
        elif opinion.kind == "correction" and opinion.correction.strip() in (
            "",
            response.output.text.strip(),
        ):
            raise InputError("The correction is empty, or the same as the answer.")
        else:
            give_opinion(store, connection, response, opinion)
        settle(connection)
    return response.id, opinion.kind


def _responses(store: Store, connection: Connection, ids: list[str]) -> list[Logged]:
    """Their conversations are locked, so that neither a deletion nor another vote comes between."""
    locked = connection.execute(
        """select r.id from responses r join conversations c on c.id = conversation_id
           where r.id = any(%s) and r.goal_id = %s order by c.id for no key update of c""",
        [ids, store.goal_id],
    )
    if missing := set(ids) - {row["id"] for row in locked}:
        raise UnknownResponse(f"There is no stored response {missing.pop()}.")
    return read_responses(connection, ids)


def _matching(store: Store, connection: Connection, given: Feedback) -> str:
    """The latest response that ends these messages. They may lack their system text, if it is in no doubt."""
    messages = tuple(given.messages or ())
    sql = """select r.id, conversation_id, system_key from responses r join conversations c on c.id = conversation_id
             where r.history = %(history)s and source = 'served' and system_key = coalesce(%(system)s, system_key)
               and end_user = coalesce(%(user)s, end_user) and name = coalesce(%(name)s, name)
             order by created_at desc limit 20"""
    wanted = {
        "history": history_key(store, messages),
        "system": system_key(messages),
        "user": given.user and stored_name(given.user),
        "name": given.conversation and stored_name(given.conversation),
    }
    rows = connection.execute(sql, wanted).fetchall()
    if not rows and not parted(messages)[0]:
        rows = connection.execute(sql, wanted | {"system": None}).fetchall()
    if not rows:
        raise UnknownResponse("There is no stored response that ends these messages.")
    if len({row["system_key"] for row in rows}) > 1:
        raise InputError(
            "These messages were answered under several system texts. Include the request's own, or give "
            "response_id, user or conversation."
        )
    if (given.comment or given.correction) and len({row["conversation_id"] for row in rows}) > 1:
        raise InputError(
            "Several conversations have these messages, so the text might be filed under a stranger. "
            "Add response_id, user or conversation."
        )
    return rows[0]["id"]


def _check_rivals(first: Logged, second: Logged) -> None:
    """System text is left out, as it differs between the arms of a trial."""
    asked = [[message_text(m) for m in r.messages if m["role"] != "system"] for r in (first, second)]
    if asked[0] != asked[1]:
        raise InputError("A preference needs two responses to the same messages.")
    if first.output.text == second.output.text:
        raise InputError("These two responses have the same text.")
