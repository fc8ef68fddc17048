"""What a goal's traffic has been lately."""

from collections.abc import Sequence
from datetime import datetime

from strop.conversations.reading import logged
from strop.conversations.texts import examples
from strop.store import Row, Store


def counts(store: Store) -> Row:
    """All `prompts`, the last week's `responses`, and how many of those came `with_feedback`."""
    sql = """with recent as (select id from responses
                             where goal_id = %(goal)s and conversation <> '' and created_at > now() - interval '7 days')
             select (select count(*) from prompts where goal_id = %(goal)s)
                    + (select count(*) from responses where goal_id = %(goal)s and output_id is null) as prompts,
                    (select count(*) from recent) as responses,
                    (select count(distinct id) from recent join feedback on response_id = id) as with_feedback"""
    return store.query(sql, {"goal": store.goal_id})[0]


def draw_response(
    store: Store, rater: str, besides: Sequence[str] = (), asked: Sequence[int] = ()
) -> Row | None:
    """The `id` and `question` of a recent response that this person has not rated, and whose question is not `asked`.

    Each question has the same chance, so a greeting comes up no more often than anything else.
    """
    rows = store.query(
        """select * from (select distinct on (question) * from (
               select id, question from responses r
               where goal_id = %(goal)s and finish <> 'stopped' and id not in (select unnest(%(besides)s::text[]))
                 and (select source from conversations where id = conversation_id) <> 'mined'
               order by created_at desc limit 1000) latest
           where question not in (select unnest(%(asked)s::int8[]))
             and not exists (select from feedback where response_id = id and rater = %(rater)s offset 0)
           order by question, random()) one_each order by random() limit 1""",
        {"goal": store.goal_id, "rater": rater, "besides": list(besides), "asked": list(asked)},
    )
    return next(iter(rows), None)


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


def sample_examples(store: Store, at: datetime, after: bool, size: int) -> list[tuple[str, str]]:
    """A prompt and an output of each group: the latest after a time, or else a draw from before it."""
    # Ids are hashes, so their order is a fair draw that is the same at every look.
    rows = store.query(
        """with said as (select group_id, o.id::text, o.created_at, false as logged
                         from outputs o join prompts p on p.id = prompt_id where goal_id = %(goal)s
                         union all
                         select group_id, r.id, created_at, true
                         from responses r join conversations c on c.id = conversation_id
                         where r.goal_id = %(goal)s and output_id is null and source <> 'mined'),
                drawn as (select distinct on (group_id) * from said where (created_at > %(at)s) = %(after)s
                          order by group_id, hashtext(id))
           select id, logged from drawn order by case when %(after)s then created_at end desc, hashtext(id)
           limit %(size)s""",
        {"goal": store.goal_id, "at": at, "after": after, "size": size},
    )
    outputs = [row["id"] for row in rows if not row["logged"]]
    found = dict(zip(outputs, examples(store, outputs), strict=True))
    responses = logged(store, ids=[row["id"] for row in rows if row["logged"]])
    found |= {response.id: (response.prompt.text, response.output.text) for response in responses}
    return [found[row["id"]] for row in rows if row["id"] in found]
