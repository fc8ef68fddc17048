"""Bring the rows of format 1, where a prompt's text was its identity, into conversations and today's groups.

Prompts, outputs and labels keep their ids, which snapshots and proposals name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from strop.conversations.conversation import Assignment, Conversation, Response
from strop.conversations.questions import prompt_key, question_of
from strop.conversations.records import Split, stored_prompt
from strop.conversations.splits import COMMON, STRAY, Asking, Grouping, split_of
from strop.conversations.writing import save_conversations
from strop.store import Connection, Row, Store, key

BATCH = 200
MADE_UP = re.compile("[0-9a-f]{24}")
"""A name that strop gave. It may cover two callers, so such turns are filed afresh."""

PROMPTS = """
    select p.*, (select conversation from old_responses r join outputs o on o.id = output_id
                 where prompt_id = p.id order by r.created_at limit 1) as served,
           split <> 'test' and coalesce(created_at <= (select max(created_at) from versions), false) as learned,
           exists (select from outputs o where prompt_id = p.id and (
               elo is not null or exists (select from ratings where output_id = o.id)
               or exists (select from pairs where output_a = o.id))) as labelled
    from prompts p order by created_at, id"""


def from_format_1(store: Store, connection: Connection) -> None:
    connection.execute(
        """create index on old_responses (output_id);
           analyze old_responses, prompts, outputs;
           update prompts p set logged = true
           from (select prompt_id, min(r.created_at) as first from old_responses r
                 join outputs o on o.id = output_id group by prompt_id) served
           where p.id = prompt_id and p.created_at >= first"""
    )
    _regroup(connection)
    for goal in connection.execute("select * from goals").fetchall():
        _file_responses(store.changed(goal=goal["name"]), connection)
    connection.execute(
        """update responses r set output_id = old.output_id from old_responses old where old.id = r.id;
           insert into feedback (response_id, rater, kind, outcome, given_at, correction)
           select response_id, rater, kind, outcome, given_at, coalesce((
               select o.text from pairs join outputs o on o.id in (output_a, output_b)
               where f.kind = 'correction' and (output_a = r.output_id or output_b = r.output_id)
                 and o.source = 'correction'
                 and pairs.rater = coalesce(nullif(f.rater, ''), 'conversation ' || r.conversation) limit 1), '')
           from (select response_id, rater, kind, outcome, given_at from old_feedback) f
           join old_responses r on r.id = response_id"""
    )


def _file_responses(store: Store, connection: Connection) -> None:
    sql = """select r.*, p.text, p.messages, p.agent, p.conversation_id, p.end_user, o.text as answer, o.source
             from old_responses r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
             where r.goal_id = %s order by r.created_at, length(p.text), r.id"""
    for rows in _batches(connection, sql, store.goal_id):
        save_conversations(store, [_conversation(row) for row in rows], connection, "served")


def _conversation(row: Row) -> Conversation:
    asked, name = stored_prompt(row).chat(), row["conversation"]
    response = Response(
        *(len(asked), row["id"], row["created_at"], row["model"]),
        seconds=row["seconds"],
        turn=Assignment(name, row["versions"], row["arms"]),
        sharpening=row["sharpening"],
        template=row["source"],
    )
    messages = (*asked, {"role": "assistant", "content": row["answer"]})
    return Conversation(messages, (response,), "" if MADE_UP.fullmatch(name) else name)  # type: ignore[arg-type]


class _Old(NamedTuple):
    asking: Asking
    """As it is asked if its old group stands."""
    group_id: int
    split: Split
    opening: int | None
    """Stands in for its conversation, whose name was not kept, if its old group had run together."""
    served: bool
    learned: bool
    """Whether some version may have learned from it."""
    labelled: bool


def _regroup(connection: Connection) -> None:
    olds = [_old(row) for rows in _batches(connection, PROMPTS) for row in rows]
    collapsed = _collapsed(connection, olds)
    grouping, placed = Grouping(), []
    splits: dict[int, Split] = {}
    # What was learned from goes first, so every group that it can land in is already out of the test split.
    for old in sorted(olds, key=lambda old: (not old.learned, not old.labelled)):
        asking, split = old.asking, old.split
        if old.group_id in collapsed:
            if not old.served:
                asking = asking._replace(conversation=old.opening, seed=asking.question.seed)
            split = split if old.learned else split_of(asking.seed)
        placed.append((old, grouping.add(asking, splits.setdefault(asking.seed, split))))
    strays = {subject for _, subject in grouping.strays()}
    moved = {
        group_id: home
        for group_id in {old.group_id for old in olds} - collapsed
        if (home := grouping.known.get(key("old group", group_id))) and home.group_id != group_id
    }
    sql = "delete from splits where group_id = any(%b::int8[]) or key = any(%b::int8[])"
    connection.execute(sql, [list(collapsed), list(grouping.new_keys)], prepare=False)
    _update(connection, "splits", "group_id", [(k, None, *home) for k, home in moved.items()])
    grouping.write(connection)
    rows = [
        (old.asking.subject, old.asking.question.key, group, STRAY if _lost(old, strays) else split)
        for old, (group, split) in placed
    ]
    _update(connection, "prompts", "id", rows, ", question = new.question")


def _lost(old: _Old, strays: set[int]) -> bool:
    return old.asking.subject in strays and (old.labelled or not old.served)


def _old(row: Row) -> _Old:
    messages = stored_prompt(row).chat()
    conversation, seed = key("old group", row["group_id"]), row["group_id"]
    if served := row["logged"]:
        seed = key("group", row["served"])
        conversation = key("old labels" if row["labelled"] else "old log", row["served"])
    asking = Asking(question_of(messages), conversation, row["id"], seed, prompt_key(row["text"]))
    said = [message["content"] for message in messages if message["role"] == "user"]
    opening = key("opening", *said[:2]) if len(said) > 1 else None
    return _Old(asking, row["group_id"], row["split"], opening, served, row["learned"], row["labelled"])


def _collapsed(connection: Connection, olds: list[_Old]) -> set[int]:
    """Groups that many conversations ran together in. Each key of a group that is no prompt's was one's name."""
    texts = defaultdict(set)
    for old in olds:
        texts[old.group_id].add(old.asking.spelling)
    sql = "select group_id, count(*) from splits group by group_id having count(*) > %s"
    return {
        row["group_id"]
        for row in connection.execute(sql, [COMMON])
        if row["group_id"] in texts and row["count"] - len(texts[row["group_id"]]) > COMMON
    }


def _update(connection: Connection, table: str, by: str, rows: list[tuple], more: str = "") -> None:
    if rows:
        connection.execute(
            f"""update {table} old set group_id = new.group_id, split = new.split {more}
                from unnest(%s::int8[], %s::int8[], %s::int8[], %s::text[]) new (wanted, question, group_id, split)
                where old.{by} = wanted""",
            [list(column) for column in zip(*rows, strict=True)],
        )


def _batches(connection: Connection, sql: str, *parameters: object) -> Iterator[list[Row]]:
    with connection.cursor("upgrade") as cursor:
        cursor.execute(sql, parameters)
        while rows := cursor.fetchmany(BATCH):
            yield rows
