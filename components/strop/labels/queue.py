"""What a reviewer is shown next: a pair of answers to one prompt, or one logged response."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from strop.conversations import Logged, activity
from strop.store import Connection, Store

Reason = Literal["offered", "random", "flagged", "second"]
FLAGGED_SHARE = 2 / 3
SECOND_SHARE = 0.15
PAIR_SHARE = 0.6
RECENT = 500

HELD = "r.vote is null and r.shown_at > now() - interval '10 minutes'"
# Two answers to one prompt that this rater has not been shown, and that nobody else is looking at.
UNSEEN = f"""a.enabled and b.enabled and not exists (
                 select from ballots r where r.output_a in (a.id, b.id) and r.output_b in (a.id, b.id)
                 and (r.rater = %(rater)s or {HELD}) offset 0)"""
VOTES = "from pairs where output_a = a.id and output_b = b.id and origin = 'people'"
UNVOTED = f"{UNSEEN} and not exists (select {VOTES} offset 0)"
BOTH = """join outputs a on a.id = output_a join outputs b on b.id = output_b
          join prompts p on p.id = a.prompt_id where p.goal_id = %(goal)s"""
IN_PROMPT = f"""lateral (select a.id as a, b.id as b from outputs a join outputs b using (prompt_id)
                         where prompt_id = p.id and a.id < b.id and {UNVOTED} order by random() limit 1) pair"""

OFFERED = (
    f"select a.id as a, b.id as b from offers {BOTH} and {UNVOTED} order by offered_at desc, a.id limit 1"
)
# Ids are hashes, so the prompts after a random id are a draw that their text has no say in.
ANYWHERE = f"""select pair.* from (select id from prompts where goal_id = %(goal)s and id >= %(start)s
                                   order by id limit %(among)s) p, {IN_PROMPT} limit 1"""
LATEST = f"""select pair.* from (select distinct p.id from (select prompt_id from outputs
                                                            order by created_at desc limit {RECENT}) o
                                 join prompts p on p.id = prompt_id where goal_id = %(goal)s) p, {IN_PROMPT}"""

# A vote on these may only train, so they come from the training split. That also leaves the random
# draws from the other splits a fair sample.
FLAGGED = f"""with flagged as (
                  select least(a.id, b.id) as output_a, greatest(a.id, b.id) as output_b, 0 as votes
                  from (select output_id from ratings where source = 'feedback' and origin = 'people'
                        and kind = 'thumb' and value = 0 order by labelled_at desc limit {RECENT}) down
                  join outputs a on a.id = output_id join outputs b using (prompt_id) where a.id <> b.id
                  union
                  select output_a, output_b, count(*) from pairs where origin = 'people' group by 1, 2
                  having bool_or(preferred = 'a') and not bool_or(rater = %(rater)s)
                     and count(*) filter (where preferred = 'a') = count(*) filter (where preferred = 'b'))
              select a.id as a, b.id as b from flagged {BOTH} and split = 'train' and {UNSEEN}
                and (votes > 0 or not exists (select {VOTES}))
              order by a.created_at desc limit 1"""

# An offered pair keeps its one vote, since its comparison has already counted that.
SECOND = f"""select output_a as a, output_b as b, response_id as response, question, evidence from (
                 select * from ballots where goal_id = %(goal)s and rater <> %(rater)s and vote <> 'skip'
                 and reason in ('random', 'flagged') order by id desc limit {RECENT}) first
             where not exists (select from ballots r
                               where (r.response_id = first.response_id
                                      or r.output_a in (first.output_a, first.output_b)
                                      and r.output_b in (first.output_a, first.output_b))
                                 and r.id <> first.id and (r.rater = %(rater)s or r.vote <> 'skip' or {HELD}))
               and not exists (select from outputs where id in (output_a, output_b) and not enabled)
             order by response_id is not null, random() limit 1"""


class Drawn(NamedTuple):
    reason: Reason
    evidence: bool
    """Whether a vote on it may test a model, and not only train one."""
    a: int | None = None
    b: int | None = None
    response: str | None = None
    question: int | None = None


def draw(store: Store, connection: Connection, rater: str, chance: random.Random) -> Drawn | None:
    """Each source has its share of the draws, and gives way to the next when it has nothing."""
    mine = {"goal": store.goal_id, "rater": rater}

    def query(reason: Reason, sql: str, **values: object) -> Drawn | None:
        row = connection.execute(sql, mine | values, prepare=False).fetchone()
        return Drawn(reason, **dict[str, Any](evidence=reason != "flagged") | row) if row else None

    def pair() -> Drawn | None:
        return query("random", ANYWHERE, start=chance.randrange(-(2**63), 2**63), among=RECENT) or query(
            "random", f"{LATEST} order by random() limit 1"
        )

    def single(repeats: bool = False) -> Drawn | None:
        shown = connection.execute(
            f"""select response_id, question, rater = %(rater)s or vote <> 'skip' or {HELD} as taken
                from ballots r where goal_id = %(goal)s and response_id is not null order by id desc""",
            mine,
        ).fetchall()
        taken = [row for row in shown if row["taken"]]
        asked = [] if repeats else [row["question"] for row in taken[:RECENT]]
        found = activity.draw_response(store, rater, [row["response_id"] for row in taken], asked)
        return Drawn("random", True, response=found["id"], question=found["question"]) if found else None

    flagged, second = partial(query, "flagged", FLAGGED), partial(query, "second", SECOND)
    shares: list[tuple[Callable[[], Drawn | None], float]] = [
        (partial(query, "offered", OFFERED), 1),
        (second, SECOND_SHARE),
        (flagged, FLAGGED_SHARE),
        (pair, PAIR_SHARE),
        (single, 1),
    ]
    ways = [way for way, share in shares if chance.random() < share]
    ways += [pair, flagged, second, partial(single, True)]
    ways.append(partial(query, "random", ANYWHERE, start=-(2**63), among=None))
    return next(filter(None, (way() for way in dict.fromkeys(ways))), None)


def pairs_waiting(store: Store) -> int:
    """How many of the latest prompts have a pair that nobody has voted on."""
    return len(store.query(LATEST, {"goal": store.goal_id, "rater": ""}))


def without_rival(store: Store, responses: Sequence[Logged]) -> list[Logged]:
    """Those whose request has no other stored answer."""
    ids = [response.prompt.id(store.goal_id) for response in responses]
    sql = "select prompt_id from outputs where prompt_id = any(%s) group by prompt_id having count(*) > 1"
    paired = {row["prompt_id"] for row in store.query(sql, [ids])}
    return [response for response, prompt in zip(responses, ids, strict=True) if prompt not in paired]
