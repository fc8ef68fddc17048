"""Counts and averages over a goal's stored votes and ratings."""

from strop.store import Row, Store


def count_labels(store: Store) -> int:
    sql = """with own as (select o.id from outputs o join prompts p on p.id = prompt_id where goal_id = %s)
             select (select count(*) from pairs join own on own.id = output_a)
                    + (select count(*) from ratings join own on own.id = output_id) as labels"""
    return store.query(sql, [store.goal_id])[0]["labels"]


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

    People without names are left out of their own comparison: the store keeps only votes of theirs that differ.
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
