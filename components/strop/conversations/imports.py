"""The list of imports, and taking one back. The store is left as the other imports alone would have made it."""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb

from strop.conversations.votes import SHARE_OF_A
from strop.conversations.writing import Written, undo_conversations
from strop.errors import InputError
from strop.store import Connection, Store, lock

SHOWN = 5
# For each table whose rows an import may change: its key, and what may be changed.
CHANGEABLE = {
    "ratings": ("id", "value, labelled_at"),
    "pairs": ("id", "preferred, labelled_at"),
    "feedback": ("response_id, rater, kind, origin", "outcome, comment, correction, given_at"),
    "checks": ("prompt_id", "checks"),
    "outputs": ("id", "elo, elo_origin, enabled"),
}
# How `held` knows a row of each table.
HELD = {
    "ratings": "h.id = t.id and h.value = t.value",
    "pairs": f"h.id = t.id and h.value = {SHARE_OF_A}",
    "outputs": "h.id = t.id",
    "responses": "h.id = hashtextextended(t.id, 0)",
    "feedback": "h.id = hashtextextended(t.response_id, 1)",
}
# What was labelled or answered since stays, and belongs to whoever did that.
USERS = {
    "outputs": """select import_id from ratings where output_id = t.id
                  union all select import_id from pairs where output_a = t.id
                  union all select import_id from pairs where output_b = t.id""",
    "prompts": """select import_id from outputs where prompt_id = t.id
                  union all select import_id from checks where prompt_id = t.id""",
}


@dataclass(frozen=True)
class Undone:
    id: int
    sources: list[str]
    conversations: int
    labels: int
    """Votes, scores and thumbs that went."""
    restored: int
    """Earlier labels that it had replaced."""


def begin_import(store: Store, connection: Connection, sources: Sequence[str]) -> int:
    """Its id. All that this transaction writes from here on is marked with that."""
    lock(connection, "import")
    connection.execute("create temporary table counted (id int8) on commit drop")
    (row,) = connection.execute(
        """insert into imports (id, goal_id, sources) select coalesce(max(id), 0) + 1, %s, %s from imports
           returning id, set_config('strop.import', id::text, true)""",
        [store.goal_id, list(sources)],
    )
    return int(row["id"])


def end_import(connection: Connection, scales: dict[str, tuple[float, float]]) -> None:
    connection.execute("update imports set scales = %s where id = running_import()", [Jsonb(scales)])


def earlier_import(connection: Connection) -> int | None:
    """The first import of the same sources as the running one."""
    (row,) = connection.execute(
        """select min(other.id) as id from imports own join imports other using (goal_id, sources)
           where own.id = running_import() and other.id < own.id and not other.undone"""
    )
    return row["id"] and int(row["id"])


def hold_outputs(connection: Connection, ids: Sequence[int]) -> None:
    """Note which of these an earlier import stored, so that they outlast its undoing."""
    connection.execute(
        """insert into held (import_id, id) select running_import(), id from unnest(%b::int8[]) wanted, lateral (
               select id from outputs where id = wanted and import_id <> running_import() offset 0) o""",
        [list(ids)],
    )


def hold_conversations(connection: Connection, written: Written) -> set[str]:
    """Likewise for responses and their feedback. Returns the responses that now have new feedback."""
    sql = "insert into counted select unnest(%b::int8[])"
    connection.execute(sql, [list({each for each in written.ids if each is not None})])
    responses = [response for own in written.responses for response in own]
    rows = connection.execute(
        """with r as (select r.* from unnest(%(ids)s::text[]) wanted, lateral (
                          select id, import_id, output_id from responses where id = wanted offset 0) r),
                rated as (select * from r where id in (select unnest(%(rated)s::text[]))),
                noted as (insert into held (import_id, id, value) select running_import(), * from (
                    select hashtextextended(id, 0), null::float8 from r where import_id <> running_import()
                    union all select hashtextextended(id, 1), null from rated where import_id <> running_import()
                    union all select l.* from rated, lateral (
                        select id, value from ratings where output_id = rated.output_id and source = 'feedback'
                                                        and import_id <> running_import() offset 0) l) found)
           select id from rated, lateral (
               select from feedback where response_id = id and import_id = running_import() limit 1) f""",
        {"ids": [r.id for r in responses], "rated": [r.id for r in responses if r.feedback]},
    )
    return {row["id"] for row in rows}


def count_held(connection: Connection) -> int:
    """How many conversations the running import's files hold, new or not."""
    (row,) = connection.execute("select count(distinct id) from counted", prepare=False)
    return int(row["count"])


def plain_outputs(connection: Connection, ids: Sequence[int]) -> set[int]:
    """Those of these outputs that were stored before imports had ids."""
    sql = """select id from unnest(%b::int8[]) wanted, lateral (
                 select id from outputs where id = wanted and import_id is null offset 0) o"""
    return {row["id"] for row in connection.execute(sql, [list(ids)])} if ids else set()


def undo_import(store: Store, import_id: int) -> Undone:
    """Splits stay as they are, since a model may have learned from the rows."""
    with store.transaction() as connection:
        lock(connection, "import")

        def run(sql: str) -> int:
            return connection.execute(sql, {"id": import_id}, prepare=False).rowcount

        sql = "update imports set undone = true where id = %s::numeric and not undone returning sources"
        if not (found := connection.execute(sql, [import_id]).fetchone()):
            raise InputError(f"There is no import {import_id} to take back. {_listed(connection)}")
        run("delete from held where import_id = %(id)s")
        for table, known in HELD.items():
            run(f"""update {table} t set import_id = (select min(h.import_id) from held h where {known})
                    where import_id = %(id)s and exists (select from held h where {known})""")
        run("delete from overwritten where (earlier ->> 'import_id')::int8 = %(id)s")
        restored = {table: run(_restoring(table)) for table in CHANGEABLE}
        gone = {t: run(f"delete from {t} where import_id = %(id)s") for t in CHANGEABLE if t != "outputs"}
        conversations = undo_conversations(connection, import_id)
        for table, users in USERS.items():
            run(f"delete from {table} t where import_id = %(id)s and not exists ({users})")
            run(
                f"update {table} t set import_id = (select min(import_id) from ({users}) u) where import_id = %(id)s"
            )
    labels = (counts["ratings"] + counts["pairs"] for counts in (gone, restored))
    return Undone(import_id, found["sources"], conversations, *labels)


def _restoring(table: str) -> str:
    key, changed = CHANGEABLE[table]

    def of(row: str, columns: str) -> str:
        return ", ".join(f"{row}.{column}" for column in columns.split(", "))

    return f"""with latest as (
                   select distinct on ({of("e", key)}) o.number, e.*
                   from overwritten o, jsonb_populate_record(null::{table}, o.earlier) e, {table} t
                   where o.source = '{table}' and ({of("t", key)}) = ({of("e", key)}) and t.import_id = %(id)s
                   order by {of("e", key)}, o.number desc),
               used as (delete from overwritten where number in (select number from latest))
               update {table} t set (import_id, {changed}) = (e.import_id, {of("e", changed)})
               from latest e where ({of("t", key)}) = ({of("e", key)})"""


def _listed(connection: Connection) -> str:
    rows = connection.execute("select * from imports where not undone order by id desc limit %s", [SHOWN])
    latest = [
        f"{row['id']} ({', '.join(row['sources'])[:200]}, {row['imported_at']:%Y-%m-%d})" for row in rows
    ]
    return f"The latest are {'; '.join(latest)}." if latest else "Nothing is imported."
