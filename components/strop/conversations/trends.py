"""How a goal's traffic went, day by day: feedback, scores and sharpening."""

from collections.abc import Sequence
from datetime import datetime

from strop.store import Row, Store

# With a condition inside either half, Postgres would read both tables whole to join them.
SCORES = """select response_id, scorer, score, reason from (
                select response_id, regexp_replace(scorer, '@[^@]*$', '') as scorer, score, feedback as reason,
                       'checks'::text as origin from grades
                union all
                select response_id, coalesce(nullif(rater, ''), 'your application'), outcome, comment, origin
                from feedback) scores
            where origin <> 'people' and score is not null"""
"""What a scorer made of each response, under the scorer's name without its version."""
OWN_SCORES = f"lateral (select * from ({SCORES}) s where response_id = r.id offset 0) s"
LATEST = 2000
SAMPLED = 4000


def span(store: Store) -> tuple[datetime | None, datetime | None]:
    """When the earliest and the latest conversation ended."""
    sql = "select min(last_at), max(last_at) from conversations where goal_id = %s"
    (row,) = store.query(sql, [store.goal_id])
    return row["min"], row["max"]


def count_between(store: Store, since: datetime, until: datetime) -> int:
    """Conversations, by their last message."""
    sql = "select count(*) from conversations where goal_id = %s and last_at >= %s and last_at < %s"
    return store.query(sql, [store.goal_id, since, until])[0]["count"]


def scorer_in_use(store: Store) -> str | None:
    """The one that scored the most of the latest answers. Two scorers' figures are never mixed."""
    rows = store.query(
        f"""select coalesce(
                (select scorer from (select id from responses where goal_id = %(goal)s
                                     order by created_at desc limit {LATEST}) r, {OWN_SCORES}
                 group by scorer order by count(*) desc, scorer limit 1),
                (select scorer from ({SCORES}) s,
                 lateral (select goal_id from responses where id = response_id offset 0) r
                 where goal_id = %(goal)s limit 1)) as scorer""",
        {"goal": store.goal_id},
    )
    return rows[0]["scorer"]


def scores_of(store: Store, response_ids: Sequence[str]) -> list[Row]:
    """Each `response_id`, `scorer`, `score` and `reason`."""
    sql = f"select distinct s.* from unnest(%s::text[]) r (id), {OWN_SCORES} order by scorer"
    return store.query(sql, [list(response_ids)])


def feedback_by_day(store: Store, midnights: Sequence[datetime]) -> list[Row]:
    """People's `outcomes` and their `conversations`, for each `day` from 0 on which the answers were given.

    `reviewers` tells those that were drawn for a blind review from callers' own. Picked ones are no fair sample.
    """
    with store.transaction() as connection:
        # Few responses have feedback, and Postgres overrates the cost of looking each up.
        connection.execute("set local random_page_cost = 0.5")
        return connection.execute(
            """select width_bucket(created_at, %(midnights)s) - 1 as day, review = 'drawn' as reviewers,
                      array_agg(outcome) as outcomes, array_agg(conversation_id) as conversations
               from feedback join responses on id = response_id
               where goal_id = %(goal)s and origin = 'people' and outcome is not null and review <> 'picked'
                 and kind <> 'preference' and created_at >= %(since)s and created_at < %(until)s
               group by 1, 2 order by 1""",
            {
                "goal": store.goal_id,
                "midnights": list(midnights),
                "since": midnights[0],
                "until": midnights[-1],
            },
            prepare=False,
            binary=True,
        ).fetchall()


def scores_by_day(store: Store, midnights: Sequence[datetime], scorer: str) -> list[Row]:
    """The same for a scorer, from each day's latest answers.

    Complaints are graded first. So on a day that is mostly ungraded, answers with feedback are left out.
    """
    with store.transaction() as connection:
        return connection.execute(
            f"""select day - 1 as day, array_agg(score) as outcomes, array_agg(conversation_id) as conversations
                from unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) with ordinality d (since, until, day),
                lateral (select *, 2 * count(score) over () >= count(*) over () as covered from (
                    select id, conversation_id,
                           (select avg(score) from {OWN_SCORES} where scorer = %(scorer)s) as score
                    from responses r where goal_id = %(goal)s and created_at >= since and created_at < until
                    order by created_at desc limit %(most)s) r) r
                where score is not null
                  and (covered or not exists (select from feedback where response_id = id and origin = 'people'))
                group by day order by day""",
            {"goal": store.goal_id, "starts": list(midnights[:-1]), "ends": list(midnights[1:])}
            | {"scorer": scorer, "most": SAMPLED // len(midnights)},
            prepare=False,
            binary=True,
        ).fetchall()


def sharpening(store: Store, since: datetime, until: datetime) -> list[Row]:
    """For each `sharpening` among the latest served answers: its `count`, extra `tokens` and usual `seconds`."""
    return store.query(
        f"""select sharpening, count(*), avg(extra_tokens)::float8 as tokens,
                   percentile_cont(0.5) within group (order by seconds) as seconds
            from (select * from responses where goal_id = %s and created_at >= %s and created_at < %s
                  order by created_at desc limit {SAMPLED}) r
            where conversation <> '' group by sharpening order by count(*) desc""",
        [store.goal_id, since, until],
    )
