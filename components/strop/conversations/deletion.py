"""Delete conversations and prompts with all that the store made from them: on request, or when their time is up.

Snapshots, the ledger and MLflow's traces hold ids and figures only, so they have nothing to delete.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass

from psycopg import sql
from psycopg.types.json import Jsonb

from strop.conversations.conversation import Logged
from strop.conversations.filing import gone_key
from strop.conversations.packing import storable
from strop.conversations.reading import read_responses
from strop.conversations.records import Prompt
from strop.conversations.redaction import redact
from strop.conversations.writing import text_key
from strop.llm import content_text
from strop.store import Connection, Row, Store, key

BATCH = 1000
Unquote = Callable[[Connection, "Erased"], int]
"""Takes deleted text out of what quotes it, before the deletion commits. Returns how many things it changed."""


@dataclass(frozen=True)
class Forgotten:
    prompts: int = 0
    """Logged requests, and prompts from files."""
    derived: int = 0
    """What was made from them: features, cached replies, reports and the like."""
    conversations: int = 0
    unsure: int = 0
    """Conversations that were kept, though they may go on from these. They could be another caller's."""

    def __add__(self, other: "Forgotten") -> "Forgotten":
        return Forgotten(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Erased:
    conversations: list[int]
    prompts: set[str]
    """The whole text of each stored prompt that went. Another conversation may have the same."""


def forget_text(store: Store, text: str, unquote: Unquote | None = None) -> Forgotten:
    """In every goal: the prompt with this text, and each conversation that has it as a message."""
    spellings = list({storable(text), redact(text)})
    with store.transaction() as connection:
        prompts = connection.execute(
            "select id from prompts where text = %s or messages @> %s",
            [storable(text), Jsonb([{"content": storable(text)}])],
        ).fetchall()
        found = connection.execute(
            """select conversation_id as id from messages where text = any(%(texts)s) and text <> ''
               union select conversation_id from responses where system_key = %(system)s
               union select conversation_id from prompts where id = any(%(prompts)s) and conversation_id is not null
               union select conversation_id from responses join outputs o on o.id = output_id
                     where prompt_id = any(%(prompts)s)""",
            {"texts": spellings, "system": key(text) if text else None, "prompts": _ids(prompts)},
        ).fetchall()
        _remember(connection, map(text_key, spellings))
        return _forget(connection, _ids(found), _ids(prompts), [text], unquote)


def forget_response(store: Store, response_id: str, unquote: Unquote | None = None) -> Forgotten:
    """The response's whole conversation."""
    return _forget_found(
        store, "select conversation_id as id from responses where id = %s", response_id, unquote
    )


def forget_conversation(store: Store, name: str | int, unquote: Unquote | None = None) -> Forgotten:
    """By the name that its application gave it, in the store's goal, or by its id."""
    if isinstance(name, int):
        return _forget_found(store, "select id from conversations where id = %s", name, unquote)
    query = f"select id from conversations where name = %s and name <> '' and goal_id = {store.goal_id:d}"
    return _forget_found(store, query, name, unquote)


def forget_user(store: Store, user: str, unquote: Unquote | None = None) -> Forgotten:
    """In every goal, all of one end user's conversations."""
    query = "select id from conversations where end_user = %s and end_user <> ''"
    return _forget_found(store, query, user, unquote)


def expire(store: Store, days: float, unquote: Unquote | None = None) -> Forgotten:
    """Forget the goal's served conversations that have been silent for `days`. Imported data is kept."""
    query = """select id from conversations where goal_id = %s and source = 'served'
               and last_at < now() - make_interval(secs => %s)"""
    ids, total = _ids(store.query(query, [store.goal_id, days * 86_400])), Forgotten()
    for start in range(0, len(ids), BATCH):
        with store.transaction() as connection:
            parameters = [store.goal_id, days * 86_400, ids[start : start + BATCH]]
            still = connection.execute(
                f"{query} and id = any(%s) order by id for update", parameters, prepare=False
            )
            total += _erase(connection, _ids(still), (), (), unquote)
    return total


def _forget_found(store: Store, query: str, value: str | int, unquote: Unquote | None) -> Forgotten:
    with store.transaction() as connection:
        found = connection.execute(query, [storable(value) if isinstance(value, str) else value])
        return _forget(connection, _ids(found), (), (), unquote)


def _forget(
    connection: Connection,
    ids: list[int],
    prompts: Sequence[int],
    texts: Sequence[str],
    unquote: Unquote | None,
) -> Forgotten:
    """Erase them, and see that they do not come back."""
    connection.execute("select from conversations where id = any(%s) order by id for update", [ids])
    rows = connection.execute(
        "select id, history, tail, caller from responses where conversation_id = any(%s)", [ids]
    ).fetchall()
    pasts = [gone_key(row[name], row["caller"]) for row in rows for name in ("history", "tail") if row[name]]
    _remember(connection, [*ids, *(key(row["id"]) for row in rows), *pasts])
    (unsure,) = connection.execute(
        """select count(distinct later.id) from conversations c
           join responses r on r.conversation_id = c.id and r.history = c.history
           join conversations later on later.follows in (r.history, r.tail) and later.started_at >= r.created_at
                                   and (later.end_user, later.source) = (c.end_user, c.source)
           where c.id = any(%(ids)s) and later.id <> all(%(ids)s)""",
        {"ids": ids},
    )
    total = Forgotten(unsure=unsure["count"]) + _erase(connection, ids[:BATCH], prompts, texts, unquote)
    for start in range(BATCH, len(ids), BATCH):
        total += _erase(connection, ids[start : start + BATCH], (), (), unquote)
    return total


def _erase(
    connection: Connection,
    ids: list[int],
    named: Sequence[int],
    texts: Sequence[str],
    unquote: Unquote | None,
) -> Forgotten:
    if not (ids or named or texts):
        return Forgotten()

    def run(query: str, values: Sequence[int] = ids) -> list[Row]:
        return connection.execute(query, {"ids": list(values)}, prepare=False).fetchall()

    responses = read_responses(
        connection, _ids(run("select id from responses where conversation_id = any(%(ids)s)"))
    )
    said = {row["text"] for row in run("select text from messages where conversation_id = any(%(ids)s)")}
    # Prompts that lose an answer, and so its vectors, though they may stay themselves.
    hosts = run(
        """select p.text from responses r join outputs o on o.response_id = r.id join prompts p on p.id = prompt_id
           where r.conversation_id = any(%(ids)s)
           union select p.text from responses r join outputs o on o.id = r.output_id
           join prompts p on p.id = prompt_id where r.conversation_id = any(%(ids)s)"""
    )
    unowned = [*named, *_ids(run(CORRECTIONS)), *_release_shared(connection, ids)]
    gone = run("select text, conversation_id from prompts where conversation_id = any(%(ids)s)")
    gone += run("select text, conversation_id from prompts where id = any(%(ids)s)", unowned)
    keys = {key(text) for text in (*texts, *said, *(row["text"] for row in (*gone, *hosts)))}
    keys.update(k for response in responses for k in _keys(response))
    derived = unquote(connection, Erased(ids, {row["text"] for row in gone})) if unquote else 0
    derived += _delete_derived(connection, list(keys))
    loose = run("delete from prompts where id = any(%(ids)s) returning conversation_id, logged", unowned)
    conversations = run("delete from conversations where id = any(%(ids)s) returning id")
    from_files = sum(row["conversation_id"] is None and not row["logged"] for row in loose)
    return Forgotten(len(responses) + from_files, derived, len(conversations))


# The pairs that mining makes of a user's corrections.
CORRECTIONS = r"""
    with said as (select conversation_id, btrim(text, E' \t\r\n') as text from messages
                  where conversation_id in (select id from conversations where id = any(%(ids)s) and source = 'mined'))
    select p.id from pairs join outputs o on o.id in (output_a, output_b) join prompts p on p.id = prompt_id
    join said answer on answer.text = o.text
    join said asked on asked.conversation_id = answer.conversation_id
                   and asked.text = btrim(coalesce(p.messages -> -1 ->> 'content', p.text), E' \t\r\n')
    where pairs.source = 'correction' and exists (select from said)"""


def _release_shared(connection: Connection, ids: list[int]) -> list[int]:
    """Take these conversations' labels and answers off prompts from format 1, which callers and files share.

    Returns those of the prompts that are now nobody's.
    """
    held = connection.execute(
        """select output_id, prompt_id, array(select rater from feedback where response_id = r.id and rater <> '')
                                        || ('conversation ' || conversation) as raters
           from responses r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
           where r.conversation_id = any(%s) and p.conversation_id is null""",
        [ids],
        prepare=False,
    ).fetchall()
    if not held:
        return []
    for labels, column in (("ratings", "output_id"), ("pairs", "output_a"), ("pairs", "output_b")):
        connection.cursor().executemany(
            f"""delete from {labels} l
                where {column} = %(output_id)s and source = 'feedback' and rater = any(%(raters)s)
                and not exists (select from responses r join feedback f on response_id = r.id
                                where r.output_id = %(output_id)s and conversation_id <> all(%(ids)s)
                                  and l.rater in (f.rater, 'conversation ' || conversation))""",
            [row | {"ids": ids} for row in held],
        )
    needed = """(exists (select from responses where output_id = o.id and conversation_id <> all(%(ids)s))
                 or exists (select from ratings where output_id = o.id and origin = 'people' and source <> 'feedback')
                 or exists (select from pairs where (output_a = o.id or output_b = o.id) and origin = 'people'
                                                and source not in ('feedback', 'review')))"""
    given = {"ids": ids} | {name: [row[name] for row in held] for name in ("output_id", "prompt_id")}
    connection.execute(
        f"""delete from outputs o where prompt_id = any(%(prompt_id)s) and (
                id = any(%(output_id)s) and source <> '' and not {needed}
                or source = 'correction'
                   and not exists (select from pairs where output_a = o.id or output_b = o.id))""",
        given,
    )
    query = f"""select id from prompts p where id = any(%(prompt_id)s) and logged
                and not exists (select from outputs o where prompt_id = p.id and {needed})"""
    return _ids(connection.execute(query, given))


def _keys(response: Logged) -> set[int]:
    """Of each text that a vector or a recorded reply may be filed under."""
    prompts = (
        [response.prompt] if response.system is None else [response.prompt, Prompt.of(response.messages)]
    )
    last = content_text(response.messages[-1].get("content")) if response.messages else ""
    return {key(last), *(key(prompt.text) for prompt in prompts)}


def _delete_derived(connection: Connection, keys: list[int]) -> int:
    """From each table with a `prompt_key`. These can be made again, so one that two callers share goes too."""
    tables = connection.execute(
        """select relname from pg_attribute join pg_class c on c.oid = attrelid
           where relnamespace = 'strop'::regnamespace and relkind = 'r' and attname = 'prompt_key'"""
    ).fetchall()
    delete = sql.SQL("delete from {} where prompt_key = any(%b::int8[])")
    return sum(
        connection.execute(delete.format(sql.Identifier(table["relname"])), [keys], prepare=False).rowcount
        for table in tables
    )


def _remember(connection: Connection, keys: Iterable[int]) -> None:
    connection.execute(
        "insert into forgotten select unnest(%b::int8[]) on conflict do nothing", [sorted(keys)]
    )


def _ids(rows: Iterable[Row]) -> list:  # type: ignore[type-arg]
    return [row["id"] for row in rows]
