"""Read logged responses back, each with its whole request."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from strop.conversations.conversation import Assignment, Conversation, Logged, Opinion, Source
from strop.conversations.packing import positions_in, row_message, unpack
from strop.conversations.records import Output, Split
from strop.llm import Message
from strop.store import Connection, Row, Store

Heard = Literal["any", "up", "down", "comment", "none"]
# What a row of `feedback` must be. Up and down are people's words, never a program's.
HEARD = {
    "any": "true",
    "up": "origin = 'people' and outcome > 0.5",
    "down": "origin = 'people' and outcome < 0.5",
    "comment": "comment <> ''",
}
TRAFFIC: tuple[Source, ...] = ("served", "imported")


def logged(
    store: Store,
    *,
    split: Split | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    feedback: Heard | None = None,
    sources: Sequence[Source] = TRAFFIC,
    limit: int | None = None,
    sample: bool = False,
    seed: int = 0,
    per_group: int | None = None,
    ids: Sequence[str] | None = None,
    unasked: bool = False,
) -> list[Logged]:
    """The goal's responses, newest first. With `sample` they are in an order drawn by `seed`, which later ones keep."""
    given: dict[str, Any] = {
        "split": split,
        "since": since,
        "until": until,
        "ids": None if ids is None else list(ids),
    }
    tests = {
        "split": "split = %(split)s",
        "since": "created_at >= %(since)s",
        "until": "created_at < %(until)s",
        "ids": "r.id = any(%(ids)s)",
    }
    where = [tests[name] for name, value in given.items() if value is not None]
    if unasked:
        # Nothing has been labelled or made on their question.
        made = "select from prompts p where p.goal_id = r.goal_id and p.group_id = r.group_id"
        where.append(f"split is not null and not exists ({made})")
    if feedback:
        exists = "not exists" if feedback == "none" else "exists"
        where.append(
            f"{exists} (select from feedback where response_id = r.id and {HEARD.get(feedback, 'true')})"
        )
    order = "hashtextextended(r.id, %(seed)s)" if sample else "created_at desc, number desc"
    rank = f"row_number() over (partition by group_id order by {order})" if per_group else "1"
    sql = f"""select id from (
                  select r.id, created_at, number, {rank} as rank
                  from responses r join conversations c on c.id = conversation_id
                  where {" and ".join(["r.goal_id = %(goal)s and source = any(%(sources)s)", *where])}) r
              where rank <= %(per_group)s order by {order} limit %(limit)s"""
    given |= {"goal": store.goal_id, "sources": list(sources)}
    with store.transaction() as connection:
        parameters = given | {"limit": limit, "seed": seed, "per_group": per_group or 1}
        rows = connection.execute(sql, parameters, prepare=False).fetchall()
        return read_responses(connection, [row["id"] for row in rows])


def conversation_responses(store: Store, conversation_id: int) -> list[Logged]:
    """In the order in which they were given."""
    with store.transaction() as connection:
        sql = (
            "select id from responses where conversation_id = %s and goal_id = %s order by created_at, number"
        )
        rows = connection.execute(sql, [conversation_id, store.goal_id]).fetchall()
        return read_responses(connection, [row["id"] for row in rows])


def read_conversations(store: Store, ids: Sequence[int]) -> dict[int, Conversation]:
    """Each as it was last seen, under its latest system text. Its responses are left out."""
    with store.transaction() as connection:
        rows = connection.execute(
            """select c.*, r.context, r.difference from conversations c left join lateral (
                   select context, difference from responses where conversation_id = c.id
                   order by number desc limit 1) r on true
               where id = any(%b::int8[])""",
            [list(ids)],
        ).fetchall()
        said = _messages(connection, [row["id"] for row in rows])
        bases = _contexts(connection, {(row["id"], row["context"]) for row in rows if row["context"]})
    found = {}
    for row in rows:
        base, own = bases.get((row["id"], row["context"])), said[row["id"]]
        system = json.loads(unpack(row["difference"], base))["system"] if base else ()
        messages = (*system, *(own[position] for position in positions_in(row["path"]) if position in own))
        found[row["id"]] = Conversation(
            messages, (), row["name"], row["end_user"], row["agent"], row["started_at"]
        )
    return found


def read_paths(store: Store, wanted: Sequence[tuple[int, Sequence[int]]]) -> list[list[Message]]:
    """The messages of each conversation and path that a writing gave. One that was deleted has none."""
    with store.transaction() as connection:
        said = _messages(connection, [conversation_id for conversation_id, _ in wanted])
    return [[said[own][p] for p in positions_in(path)] if own in said else [] for own, path in wanted]


def count_conversations(store: Store, sources: Sequence[Source] = TRAFFIC) -> int:
    sql = "select count(*) from conversations where goal_id = %s and source = any(%s)"
    return store.query(sql, [store.goal_id, list(sources)])[0]["count"]


def read_responses(connection: Connection, ids: Sequence[str]) -> list[Logged]:
    """In the order given, without those that are gone."""
    if not ids:
        return []
    rows = connection.execute(
        """select r.*, end_user, agent, source from unnest(%s::text[]) with ordinality wanted (id, place),
           lateral (select * from responses where id = wanted.id offset 0) r,
           lateral (select * from conversations where id = conversation_id offset 0) c order by place""",
        [list(ids)],
        binary=True,
    ).fetchall()
    said = _messages(connection, [row["conversation_id"] for row in rows])
    bases = _contexts(connection, {(row["conversation_id"], row["context"]) for row in rows})
    opinions = defaultdict(list)
    sql = """select response_id, kind, outcome, comment, correction, rater, origin, review, given_at as at
             from feedback where response_id = any(%s) order by given_at"""
    for row in connection.execute(sql, [list(ids)], prepare=False):
        opinions[row.pop("response_id")].append(Opinion(**row))
    # A conversation that was deleted between these reads has lost its contexts.
    return [
        _logged(
            row,
            said[row["conversation_id"]],
            json.loads(unpack(row["difference"], base)),
            opinions[row["id"]],
        )
        for row in rows
        if (base := bases.get((row["conversation_id"], row["context"])))
    ]


def _messages(connection: Connection, ids: Sequence[int]) -> dict[int, dict[int, Message]]:
    said: dict[int, dict[int, Message]] = defaultdict(dict)
    sql = """select m.* from unnest(%b::int8[]) wanted, lateral (
                 select conversation_id, position, role, text, rest::text from messages
                 where conversation_id = wanted offset 0) m"""
    for row in connection.execute(sql, [list(set(ids))], binary=True):
        said[row["conversation_id"]][row["position"]] = row_message(row["role"], row["text"], row["rest"])
    return said


def _contexts(connection: Connection, wanted: set[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
    sql = """select x.* from unnest(%b::int8[], %b::int8[]) wanted (id, number), lateral (
                 select * from contexts where conversation_id = wanted.id and number = wanted.number offset 0) x"""
    rows = connection.execute(sql, [[pair[0] for pair in wanted], [pair[1] for pair in wanted]], binary=True)
    return {(row["conversation_id"], row["number"]): unpack(row["packed"]) for row in rows}


def _logged(row: Row, said: dict[int, Message], context: dict[str, Any], opinions: list[Opinion]) -> Logged:
    *messages, answer = list(context["system"]) + [said[position] for position in positions_in(row["path"])]
    same = (
        "id",
        "model",
        "protocol",
        "finish",
        "seconds",
        "sharpening",
        "extra_tokens",
        "agent",
        "source",
        "split",
    )
    return Logged(
        **{name: row[name] for name in same},
        position=len(messages),
        at=row["created_at"],
        options=context["options"],
        feedback=tuple(opinions),
        turn=Assignment(row["conversation"], row["versions"], row["arms"]),
        system=None if context["sent"] is None else tuple(context["sent"]),
        template=context["template"],
        rivals=tuple(Output(*rival) for rival in context["rivals"]),
        conversation=row["conversation_id"],
        user=row["end_user"],
        messages=tuple(messages),
        answer=answer,
        group=row["group_id"],
    )
