"""Counts and averages over a goal's stored votes and ratings."""

from datetime import datetime
from typing import NamedTuple

from strop.store import Row, Store

ORIGINS = ("people", "checks", "judge")
RECENT_DAYS = 14
# An import or an hour of reviewing is no sign of what will come tomorrow, unless it has come on this many days.
REGULAR_DAYS = 3
LABELS = """with own as not materialized (select o.id, elo, elo_origin, o.created_at from outputs o
                                      join prompts p on p.id = prompt_id where goal_id = %(goal)s),
                 labels as (select origin, source, labelled_at, output_a as first, output_b as second
                            from pairs join own on own.id = output_a
                            union all
                            select origin, source, labelled_at, output_id, 0
                            from ratings join own on own.id = output_id
                            union all
                            select elo_origin, 'elo', created_at, id, -1 from own where elo is not null)"""


class Tally(NamedTuple):
    votes: int = 0
    labels: int = 0
    """Several votes on one pair or answer are one label."""


def count_labels(store: Store) -> int:
    return sum(found.votes for found in tally(store).values())


def tally(store: Store, since: datetime | None = None) -> dict[str, Tally]:
    """By origin."""
    rows = store.query(
        f"""{LABELS} select origin, sum(votes)::int as votes, count(*) as labels
                     from (select origin, count(*) as votes from labels
                           where labelled_at > coalesce(%(since)s::timestamptz, '-infinity')
                           group by origin, first, second) rated
                     group by origin""",
        {"goal": store.goal_id, "since": since},
    )
    found = {row["origin"]: Tally(row["votes"], row["labels"]) for row in rows}
    return {origin: found.get(origin, Tally()) for origin in ORIGINS}


def labels_a_day(store: Store) -> dict[str, float]:
    """How fast labels of each origin have lately arrived; 0 if that is not known."""
    rows = store.query(
        f"""{LABELS} select origin, source = 'feedback' as live, count(distinct (first, second)),
                            count(distinct labelled_at::date) as days,
                            extract(epoch from now() - min(labelled_at))::float8 / 86400 as span
                     from labels where labelled_at > now() - make_interval(days => %(days)s)
                     group by origin, live""",
        {"goal": store.goal_id, "days": RECENT_DAYS},
    )
    rates = dict.fromkeys(ORIGINS, 0.0)
    for row in rows:
        if row["live"] or row["days"] >= REGULAR_DAYS:
            rates[row["origin"]] += row["count"] / max(row["span"], 1)
    return rates


def judged_pairs(store: Store) -> list[Row]:
    """A judge's `target` for each pair, even where people's votes take its place as the label."""
    return store.query(
        """select output_a as first, output_b as second, min(pairs.source) as source,
                  avg(case preferred when 'a' then 1 when 'b' then 0 else 0.5 end)::float8 as target
           from pairs join outputs o on o.id = output_a join prompts p on p.id = prompt_id
           where goal_id = %s and origin = 'judge' group by output_a, output_b""",
        [store.goal_id],
    )


def scored_test_prompts(store: Store, limit: int) -> list[Row]:
    """Test prompts with at least three scored `outputs`, and their scores as `truth`."""
    return store.query(
        """select p.text, p.group_id, array_agg(o.text order by o.id) as outputs,
                  array_agg(r.score order by o.id) as truth
           from prompts p join outputs o on o.prompt_id = p.id and o.enabled,
           lateral (select avg(value) as score from ratings
                    where output_id = o.id and kind = 'score' and evidence and origin <> 'judge') r
           where p.goal_id = %s and p.split = 'test' and r.score is not null
           group by p.id having count(*) between 3 and 64 order by p.id limit %s""",
        [store.goal_id, limit],
    )


def agreement_with_people(store: Store) -> list[Row]:
    """For each `origin`, whether each of its votes was the `same` as a person's, and their `groups`.

    People without names are left out of their own comparison: two of their votes may be one person's.
    """
    return store.query(
        """select other.origin, array_agg((other.preferred = person.preferred)::int) as same,
                  array_agg(group_id) as groups
           from pairs person join pairs other using (output_a, output_b)
           join outputs o on o.id = output_a join prompts p on p.id = prompt_id
           where goal_id = %s and person.origin = 'people' and 'tie' not in (person.preferred, other.preferred)
             and (other.origin <> 'people' or person.rater <> '' and person.rater < other.rater)
           group by other.origin order by other.origin""",
        [store.goal_id],
    )
