"""What a goal's traffic has been lately."""

from datetime import datetime

from strop.store import Row, Store


def counts(store: Store) -> Row:
    """All `prompts`, the last week's `responses`, and how many of those came `with_feedback`."""
    sql = """with recent as (select id from responses
                             where goal_id = %(goal)s and created_at > now() - interval '7 days')
             select (select count(*) from prompts where goal_id = %(goal)s) as prompts,
                    (select count(*) from recent) as responses,
                    (select count(distinct id) from recent join feedback on response_id = id) as with_feedback"""
    return store.query(sql, {"goal": store.goal_id})[0]


def recent_rivals(store: Store, limit: int) -> list[Row]:
    """The outputs of the latest prompts that have more than one."""
    return store.query(
        """with recent as (
               select prompt_id, max(o.created_at) as at from outputs o join prompts p on p.id = prompt_id
               where goal_id = %(goal)s and enabled group by prompt_id having count(*) > 1
               order by at desc, prompt_id limit %(most)s)
           select prompt_id, p.text as prompt, o.text, coalesce(nullif(source, ''), 'imported') as source
           from recent join outputs o using (prompt_id) join prompts p on p.id = prompt_id
           where enabled order by at desc, prompt_id, o.id limit %(most)s""",
        {"goal": store.goal_id, "most": limit},
    )


def sample_outputs(store: Store, at: datetime, after: bool, size: int) -> list[int]:
    """One output of each group: the latest after a time, or else a draw from before it."""
    # Ids are hashes, so their order is a fair draw that is the same at every look.
    sql = """with drawn as (select distinct on (group_id) outputs.id, outputs.created_at
                            from outputs join prompts on prompts.id = prompt_id
                            where goal_id = %s and (outputs.created_at > %s) = %s order by group_id, outputs.id)
             select id from drawn order by case when %s then created_at end desc, id limit %s"""
    return [row["id"] for row in store.query(sql, [store.goal_id, at, after, after, size])]
