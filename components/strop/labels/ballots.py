"""The Compare page's queue: which pair a person sees next, and what their vote becomes."""

import random
from dataclasses import dataclass
from typing import Literal

from strop.conversations import Output, Record, save, stored_prompt
from strop.errors import InputError
from strop.llm import Message
from strop.store import Connection, Row, Store, lock

Vote = Literal["a", "b", "tie", "skip"]
SOURCE = "review"
RANDOM_SHARE = 1 / 3

# Two answers to one prompt that this rater has not been shown, and that nobody else has open.
UNSEEN = """a.enabled and b.enabled and not exists (
                select from ballots r where r.output_a in (a.id, b.id) and r.output_b in (a.id, b.id)
                and (r.rater = %(rater)s or r.vote is null))"""
VOTES = "from pairs where output_a = a.id and output_b = b.id and origin = 'people'"

# Ids are hashes, so the first prompt after a random id is a draw that its text has no say in.
RANDOM = f"""select pair.* from prompts p, lateral (
                 select a.id as a, b.id as b from outputs a join outputs b using (prompt_id)
                 where prompt_id = p.id and a.id < b.id and {UNSEEN} and not exists (select {VOTES})
                 order by random() limit 1) pair
             where p.goal_id = %(goal)s and p.id >= %(start)s order by p.id limit 1"""

# A vote on these may only train, so they come from the training split. That also leaves the random
# draws from the other splits a fair sample.
FLAGGED = f"""with flagged as (
                  select least(a.id, b.id) as a, greatest(a.id, b.id) as b, 0 as votes
                  from ratings join outputs a on a.id = output_id join outputs b using (prompt_id)
                  where ratings.source = 'feedback' and kind = 'thumb' and value = 0 and a.id <> b.id
                  union
                  select output_a, output_b, count(*) from pairs where origin = 'people' group by 1, 2
                  having bool_or(preferred = 'a') and not bool_or(rater = %(rater)s)
                     and count(*) filter (where preferred = 'a') = count(*) filter (where preferred = 'b'))
              select a.id as a, b.id as b
              from flagged join outputs a on a.id = flagged.a join outputs b on b.id = flagged.b
              join prompts p on p.id = a.prompt_id
              where p.goal_id = %(goal)s and split = 'train' and {UNSEEN}
                and (votes > 0 or not exists (select {VOTES}))
              order by a.created_at desc limit 1"""

TEXTS = """select r.*, p.text, p.messages, p.agent, p.conversation_id, a.text as a, b.text as b
           from ballots r join outputs a on a.id = output_a join outputs b on b.id = output_b
           join prompts p on p.id = a.prompt_id where r.goal_id = %(goal)s and rater = %(rater)s"""


@dataclass(frozen=True)
class Review:
    """All that the page is told, which says nothing of who wrote which answer."""

    id: int
    messages: list[Message]
    a: str
    b: str


def next_review(store: Store, rater: str, chance: random.Random) -> Review | None:
    """The rater's open pair, or a new one. Reloading the page does not draw again."""
    mine = {"goal": store.goal_id, "rater": rater}
    still_open = f"{TEXTS} and vote is null order by r.id limit 1"
    with store.transaction() as connection:
        lock(connection, f"reviews {rater}")
        row = connection.execute(still_open, mine).fetchone()
        if row is None and (drawn := _draw(connection, mine, chance)):
            reason, pair = drawn
            connection.execute(
                "insert into ballots (goal_id, rater, output_a, output_b, reason) values (%s, %s, %s, %s, %s)",
                [store.goal_id, rater, *chance.sample([pair["a"], pair["b"]], 2), reason],
            )
            row = connection.execute(still_open, mine).fetchone()
    return Review(row["id"], stored_prompt(row).chat(), row["a"], row["b"]) if row else None


def vote(store: Store, rater: str, review_id: int, choice: Vote | None) -> None:
    """Record a vote in place of any earlier one. None takes it back, so that the pair is shown again."""
    with store.transaction() as connection:
        row = connection.execute(
            f"{TEXTS} and r.id = %(id)s for update of r",
            {"goal": store.goal_id, "rater": rater, "id": review_id},
        ).fetchone()
        if row is None:
            raise InputError("That pair was deleted, or was shown to someone else.")
        connection.execute("update ballots set vote = %s where id = %s", [choice, review_id])
        if choice is None or choice == "skip":
            connection.execute(
                "delete from pairs where (output_a, output_b, rater, source) = (%s, %s, %s, %s)",
                [*sorted([row["output_a"], row["output_b"]]), rater, SOURCE],
            )
            return
        outputs, evidence = (Output(row["a"]), Output(row["b"])), row["reason"] == "random"
        save(
            store,
            [Record(stored_prompt(row), outputs, choice, "people", rater, evidence, SOURCE)],
            connection,
        )


def progress_of(store: Store, rater: str) -> Row:
    """The rater's count of `votes`, and the id of the `last` review that they could undo."""
    sql = """select count(*) filter (where vote <> 'skip') as votes, max(id) as last
             from ballots where goal_id = %s and rater = %s and vote is not null"""
    return store.query(sql, [store.goal_id, rater])[0]


def _draw(connection: Connection, mine: Row, chance: random.Random) -> tuple[str, Row] | None:
    start = chance.randrange(-(2**63), 2**63)
    ways = [("random", RANDOM, start), ("random", RANDOM, -(2**63))]
    ways.insert(len(ways) if chance.random() < RANDOM_SHARE else 0, ("flagged", FLAGGED, start))
    for reason, sql, start in ways:
        if pair := connection.execute(sql, mine | {"start": start}).fetchone():
            return reason, pair
    return None
