"""Turn what a user said of a response into labels, and into an outcome for the monitor."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from strop.conversations.log import DATABASE_WAIT, history_key
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import InputError
from strop.llm import Message, Messages
from strop.store import Connection, Row, Store

SOURCE = "feedback"
NO_NUL = r"^[^\x00]*$"
Name = Annotated[str, Field(max_length=200, pattern=NO_NUL)]
Text = Annotated[str, Field(pattern=NO_NUL)]


class UnknownResponse(InputError):
    """No stored response is the one that the feedback is about."""


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    response_id: Name | None = None
    messages: Messages | None = None
    """In place of the id, for a client that cannot read it: the conversation, ending with the answer."""
    rater: Name = ""
    thumb: Literal["up", "down"] | StrictBool | None = None
    rating: int | None = Field(None, ge=1, le=5, strict=True)
    better_than: Name | None = None
    same_as: Name | None = None
    correction: Text | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        for names in (
            ["response_id", "messages"],
            ["thumb", "rating", "better_than", "same_as", "correction"],
        ):
            if sum(getattr(self, name) is not None for name in names) != 1:
                raise ValueError(f"give exactly one of {', '.join(names)}")
        return self


def record_feedback(store: Store, given: Feedback) -> tuple[str, str]:
    """Commit it, replacing this rater's earlier word. Returns the response's id and the feedback's kind."""
    with store.transaction(DATABASE_WAIT) as connection:
        name = given.response_id if given.messages is None else history_key(store, given.messages)
        response = _response(store, connection, name)
        answer = Output(response["output"])
        messages = response["messages"] and tuple(response["messages"])
        # With no name, whoever had the conversation is the rater.
        rater = given.rater or f"conversation {response['conversation']}"
        record = Record(Prompt(response["prompt"], messages), rater=rater, source=SOURCE)
        if given.correction is not None:
            if given.correction.strip() in ("", answer.text.strip()):
                raise InputError("The correction is empty, or the same as the answer.")
            kind, outcomes = "correction", {response["id"]: 0.0}
            _drop_correction(connection, response, rater)
            record = replace(record, outputs=(Output(given.correction, "correction"), answer), preferred="a")
        elif (other_id := given.better_than or given.same_as) is not None:
            other = _rival(store, connection, response, other_id)
            won = 1.0 if given.better_than else 0.5
            kind, outcomes = "preference", {response["id"]: won, other["id"]: 1 - won}
            record = replace(
                record,
                outputs=(answer, Output(other["output"], other["source"])),
                preferred="a" if given.better_than else "tie",
                rater=given.rater or f"conversation {min(response['conversation'], other['conversation'])}",
            )
        else:
            outcome = (given.rating - 1) / 4 if given.rating else float(given.thumb in ("up", True))
            kind, outcomes = "rating", {response["id"]: outcome}
            # A rating is a thumb too, so that it teaches something when its prompt has no other answer.
            rated = replace(answer, score=given.rating, thumb=None if outcome == 0.5 else outcome > 0.5)
            _drop_other_ratings(connection, response, rater, rated)
            record = replace(record, outputs=(rated,))
        if set_aside := save(store, [record], connection).set_aside:
            raise InputError(f"The feedback cannot be stored: {set_aside[0]}.")
        connection.cursor().executemany(
            """insert into feedback values (%s, %s, %s, %s) on conflict (response_id, rater, kind)
               do update set outcome = excluded.outcome, given_at = now()
               where feedback.outcome <> excluded.outcome""",
            [(response_id, given.rater, kind, value) for response_id, value in sorted(outcomes.items())],
        )
    return response["id"], kind


def _response(store: Store, connection: Connection, name: str | int | None) -> Row:
    """By its id or its history key."""
    row = connection.execute(
        f"""select r.id, conversation, output_id, o.text as output, o.source, p.text as prompt, messages
            from responses r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
            where {"history" if isinstance(name, int) else "r.id"} = %s and r.goal_id = %s
            order by r.created_at desc limit 1""",
        [name, store.goal_id],
    ).fetchone()
    if row is None:
        wanted = "that ends these messages" if isinstance(name, int) else name
        raise UnknownResponse(f"There is no stored response {wanted}.")
    return row


def _rival(store: Store, connection: Connection, response: Row, other_id: str) -> Row:
    other = _response(store, connection, other_id)
    if _asked(other) != _asked(response):
        raise InputError("A preference needs two responses to the same messages.")
    if other["output"] == response["output"]:
        raise InputError("These two responses have the same text.")
    return other


def _asked(response: Row) -> list[Message]:
    """The messages without system text, which differs between the arms of a trial."""
    messages = Prompt(response["prompt"], response["messages"]).chat()
    return [message for message in messages if message["role"] != "system"]


def _drop_correction(connection: Connection, response: Row, rater: str) -> None:
    connection.execute(
        """delete from pairs using outputs o
           where %s in (output_a, output_b) and o.id in (output_a, output_b) and o.source = 'correction'
             and rater = %s and pairs.source = %s""",
        [response["output_id"], rater, SOURCE],
    )


def _drop_other_ratings(connection: Connection, response: Row, rater: str, rated: Output) -> None:
    """Saving replaces a rating of the same kind. One of the other kind would outlive the change of mind."""
    unsaid = [kind for kind in ("score", "thumb") if getattr(rated, kind) is None]
    connection.execute(
        "delete from ratings where output_id = %s and rater = %s and source = %s and kind = any(%s)",
        [response["output_id"], rater, SOURCE, unsaid],
    )
