"""What each reviewer was shown on the Compare page, and what their vote becomes."""

import random
from dataclasses import dataclass
from typing import Literal

from strop.conversations import (
    Feedback,
    Output,
    Record,
    logged,
    record_feedback,
    save,
    settle,
    stored_prompt,
    withdraw_rating,
)
from strop.errors import InputError
from strop.labels import queue
from strop.llm import Message
from strop.store import Connection, Row, Store, lock

Vote = Literal["a", "b", "tie", "good", "bad", "skip"]
SOURCE = "review"
BALLOTS = """select r.*, p.text, p.messages, p.agent, p.conversation_id, p.end_user, a.text as a, b.text as b
             from ballots r left join outputs a on a.id = output_a left join outputs b on b.id = output_b
             left join prompts p on p.id = a.prompt_id where r.goal_id = %(goal)s and rater = %(rater)s"""


@dataclass(frozen=True)
class Review:
    """All that the page is told, which says nothing of who wrote which answer, or of what others made of it."""

    id: int
    messages: list[Message]
    a: str
    b: str | None
    """None where one answer is rated alone."""
    vote: Vote | None


def next_review(store: Store, rater: str, chance: random.Random) -> Review | None:
    """The rater's open ballot, or a new one. Reloading the page does not draw again."""
    with store.transaction() as connection:
        lock(connection, f"reviews {rater}")
        row = connection.execute(
            """update ballots set shown_at = now() where id = (
                   select min(id) from ballots where goal_id = %s and rater = %s and vote is null) returning id""",
            [store.goal_id, rater],
        ).fetchone()
        if row is None and (drawn := queue.draw(store, connection, rater, chance)):
            sides = chance.sample([drawn.a, drawn.b], 2)
            row = connection.execute(
                """insert into ballots (goal_id, rater, output_a, output_b, response_id, question, reason, evidence,
                                        shown_at)
                   values (%s, %s, %s, %s, %s, %s, %s, %s, now()) returning id""",
                [store.goal_id, rater, *sides, drawn.response, drawn.question, drawn.reason, drawn.evidence],
            ).fetchone()
    return review(store, rater, row["id"]) if row else None


def review(store: Store, rater: str, review_id: int) -> Review | None:
    """None if it was deleted, or is someone else's."""
    with store.transaction() as connection:
        row = _ballot(store, connection, rater, review_id)
    if not row:
        return None
    if row["response_id"] is None:
        return Review(review_id, stored_prompt(row).chat(), row["a"], row["b"], row["vote"])
    for response in logged(store, ids=[row["response_id"]]):
        # The caller's own messages, which do not give away a trial's arm.
        return Review(review_id, list(response.messages), response.output.text, None, row["vote"])
    return None


def vote(store: Store, rater: str, review_id: int, choice: Vote, comment: str = "") -> Vote:
    """Returns the vote that stands. That is the first one, until it is undone, so a stale tab changes nothing."""
    with store.transaction() as connection:
        row = _locked(store, connection, rater, review_id)
        if row["vote"]:
            return row["vote"]
        if choice != "skip" and (choice in ("good", "bad")) != bool(row["response_id"]):
            raise InputError(f"{choice} is no vote on {'one answer' if row['response_id'] else 'a pair'}.")
        if choice in ("a", "b", "tie"):
            outputs = (Output(row["a"]), Output(row["b"]))
            record = Record(stored_prompt(row), outputs, choice, "people", rater, row["evidence"], SOURCE)
            save(store, [record], connection)
            settle(connection)
        elif choice != "skip":
            given = Feedback(
                response_id=row["response_id"], rater=rater, thumb=choice == "good", comment=comment
            )
            record_feedback(store, given, "drawn" if row["evidence"] else "picked")
        connection.execute(
            "update ballots set vote = %s, voted_at = now() where id = %s", [choice, review_id]
        )
    return choice


def undo(store: Store, rater: str, review_id: int) -> None:
    """The ballot is shown again. A vote was followed by a hint, so the next one is not blind, and only trains."""
    with store.transaction() as connection:
        row = _locked(store, connection, rater, review_id)
        if row["vote"] in ("good", "bad"):
            withdraw_rating(connection, row["response_id"], rater)
        elif row["vote"] in ("a", "b", "tie"):
            connection.execute(
                "delete from pairs where (output_a, output_b, rater, source) = (%s, %s, %s, %s)",
                [*sorted([row["output_a"], row["output_b"]]), rater, SOURCE],
            )
        connection.execute(
            "update ballots set evidence = evidence and vote = 'skip', vote = null where id = %s and vote is not null",
            [review_id],
        )


def progress_of(store: Store, rater: str) -> Row:
    """The rater's count of `votes` and of those `today`, and the id of the `last` ballot that they could undo."""
    sql = """select count(*) filter (where vote <> 'skip') as votes,
                    count(*) filter (where vote <> 'skip' and voted_at > now() - interval '12 hours') as today,
                    max(id) as last
             from ballots where goal_id = %s and rater = %s and vote is not null"""
    return store.query(sql, [store.goal_id, rater])[0]


def _ballot(store: Store, connection: Connection, rater: str, review_id: int) -> Row | None:
    whose = {"goal": store.goal_id, "rater": rater, "id": review_id}
    return connection.execute(f"{BALLOTS} and r.id = %(id)s", whose).fetchone()


def _locked(store: Store, connection: Connection, rater: str, review_id: int) -> Row:
    lock(connection, f"reviews {rater}")
    if (row := _ballot(store, connection, rater, review_id)) is None:
        raise InputError("That was deleted, or was shown to someone else. Nothing was changed.")
    return row
