"""Delete conversations and prompts with all that the store made from them: on request, or when their time is up.

`strop.forgetting` is the way in, since it also reaches the reports and texts that quote them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from psycopg.types.json import Jsonb

from strop.conversations.derived import delete_derived, filed_under
from strop.conversations.filing import gone_key
from strop.conversations.packing import storable, stored_name
from strop.conversations.reading import read_responses
from strop.conversations.shared import release_shared
from strop.conversations.splits import labelled_in, logged_in
from strop.conversations.writing import SHORT_NAME, text_key
from strop.errors import InputError
from strop.llm import redact
from strop.store import Connection, Row, Store, key

BATCH = 1000
MANY = 50
"""A text that more conversations have is hardly one person's, so deleting them all must be asked for."""
RESPONSES = "select id, history, tail, caller from responses where conversation_id = any(%(ids)s)"
# Conversations that go on from a history which these had, and which others had too.
FOLLOWERS = """
    select distinct later.id from conversations c join responses r on r.conversation_id = c.id
    join conversations later on later.follows in (r.history, r.tail) and later.started_at >= r.created_at
                            and (later.end_user, later.source) = (c.end_user, c.source)
    where c.id = any(%(ids)s) and later.id <> all(%(ids)s)"""
PERHAPS_THEIRS = f"{FOLLOWERS} and (r.history = c.history or later.doubt = array[c.id])"
NOBODY_ELSES = f"""{FOLLOWERS} and cardinality(later.doubt) > 1
    and cardinality(later.doubt) = (select count(*) from forgotten where key = any(later.doubt))"""
# Prompts that lose an answer, and so its vectors, though they may stay themselves.
ANSWERED = """
    select p.text from responses r join outputs o on o.response_id = r.id join prompts p on p.id = prompt_id
    where r.conversation_id = any(%(ids)s)
    union select p.text from responses r join outputs o on o.id = r.output_id join prompts p on p.id = prompt_id
    where r.conversation_id = any(%(ids)s)"""
# The pairs that mining makes of a user's corrections. An old one may show a secret that its transcript now hides.
CORRECTIONS = r"""
    with said as (select conversation_id, btrim(text, E' \t\r\n') as text from messages
                  where conversation_id in (select id from conversations where id = any(%(ids)s) and source = 'mined'))
    select p.id from pairs join outputs o on o.id in (output_a, output_b) join prompts p on p.id = prompt_id
    join said answer on answer.text = o.text
    join said asked on asked.conversation_id = answer.conversation_id
     and btrim(coalesce(p.messages -> -1 ->> 'content', p.text), E' \t\r\n')
         like replace(regexp_replace(asked.text, '[%%_\\]', '\\\&', 'g'), '[REDACTED]', '%%')
    where pairs.source = 'correction' and exists (select from said)"""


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
    """What is about to go."""

    conversations: list[int]
    responses: set[str]
    asked: set[str]
    """What their users said."""
    prompts: set[str]
    """The whole text of each prompt that goes, or that loses an answer."""
    named: Sequence[str]
    """The text that the deletion named, if it named one. It is among `prompts` too."""


Unquote = Callable[[Connection, Erased], int]
"""Takes deleted text out of what quotes it, before the deletion commits. Returns how many things it changed."""


def forget_text(store: Store, text: str, unquote: Unquote, everywhere: bool = False) -> Forgotten:
    """In every goal: the prompt with this text, and each conversation that has it as a message."""
    spellings = list({storable(text), redact(text)})
    with store.transaction() as connection:
        prompts = connection.execute(
            "select id from prompts where text = any(%s) or messages @> any(%s)",
            [spellings, [Jsonb([{"content": spelling}]) for spelling in spellings]],
        ).fetchall()
        found = connection.execute(
            """select conversation_id as id from messages where text = any(%(texts)s)
               union select conversation_id from responses where system_key = %(system)s
               union select conversation_id from prompts where id = any(%(prompts)s) and conversation_id is not null
               union select conversation_id from responses join outputs o on o.id = output_id
                     where prompt_id = any(%(prompts)s)""",
            {"texts": spellings, "system": key(text), "prompts": _ids(prompts)},
        ).fetchall()
        if len(found) > MANY and not everywhere:
            raise InputError(
                f"{len(found):,} conversations have this text, so nothing was deleted. Name one with --response, "
                "--conversation or --user, or add --all to delete every one."
            )
        _remember(connection, map(text_key, spellings))
        return _forget(connection, _ids(found), unquote, _ids(prompts), [text])


def forget_response(store: Store, response_id: str, unquote: Unquote) -> Forgotten:
    """The response's whole conversation."""
    sql = "select conversation_id as id from responses where id = %s"
    with store.transaction() as connection:
        return _forget(connection, _ids(connection.execute(sql, [storable(response_id)])), unquote)


def forget_conversation(
    store: Store, name: str | int, unquote: Unquote, user: str | None = None
) -> Forgotten:
    """In the store's goal: by the name that its application gave it, or by its id."""
    which = "id = %s" if isinstance(name, int) else "name = %s and name <> ''"
    with store.transaction() as connection:
        found = connection.execute(
            f"""select id, end_user from conversations
                where {which} and goal_id = %s and end_user = coalesce(%s, end_user)""",
            [name if isinstance(name, int) else stored_name(name), store.goal_id, user and stored_name(user)],
        ).fetchall()
        # A long name that was both served and read from a file is one conversation. A short one may be anyone's.
        users = {row["end_user"] for row in found}
        nameless = "" in users and len(found) > 1 and len(str(name)) < SHORT_NAME
        if nameless or len(users - {""}) > 1:
            raise InputError(
                f"{len(found)} conversations are named {name}, so nothing was deleted. Give the user too, or the "
                "id of one of its responses."
            )
        return _forget(connection, _ids(found), unquote)


def forget_user(store: Store, user: str, unquote: Unquote) -> Forgotten:
    """In every goal, all of one end user's conversations, and the prompts that files gave as theirs."""
    with store.transaction() as connection:
        ids, prompts = (
            _ids(
                connection.execute(
                    f"select id from {table} where end_user = %s and end_user <> ''", [stored_name(user)]
                )
            )
            for table in ("conversations", "prompts")
        )
        _remember(connection, prompts)
        return _forget(connection, ids, unquote, prompts)


def forget_old(store: Store, days: float, unquote: Unquote) -> Forgotten:
    """The goal's served conversations that have been silent for `days`. Imported data is kept."""
    sql = """select id from conversations where goal_id = %s and source = 'served'
             and last_at < now() - make_interval(secs => %s)"""
    ids, total = _ids(store.query(sql, [store.goal_id, days * 86_400])), Forgotten()
    for start in range(0, len(ids), BATCH):
        with store.transaction() as connection:
            parameters = [store.goal_id, days * 86_400, ids[start : start + BATCH]]
            still = connection.execute(
                f"{sql} and id = any(%s) order by id for update", parameters, prepare=False
            )
            total += _erase(connection, _ids(still), unquote)
    return total


def _forget(
    connection: Connection,
    ids: list[int],
    unquote: Unquote,
    prompts: Sequence[int] = (),
    texts: Sequence[str] = (),
) -> Forgotten:
    """Erase them, and see that they do not come back."""
    ids, followers = list(ids), ids
    while followers:
        _rows(
            connection, "select from conversations where id = any(%(ids)s) order by id for update", followers
        )
        responses = _rows(connection, RESPONSES, followers)
        _remember(connection, [*followers, *(key(row["id"]) for row in responses)])
        followers = _ids(_rows(connection, NOBODY_ELSES, ids))
        ids += followers
    total = Forgotten(unsure=len(_rows(connection, PERHAPS_THEIRS, ids)))
    total += _erase(connection, ids[:BATCH], unquote, prompts, texts)
    for start in range(BATCH, len(ids), BATCH):
        total += _erase(connection, ids[start : start + BATCH], unquote)
    return total


def _erase(
    connection: Connection,
    ids: list[int],
    unquote: Unquote,
    named: Sequence[int] = (),
    texts: Sequence[str] = (),
) -> Forgotten:
    if not (ids or named or texts):
        return Forgotten()
    logged = _rows(connection, RESPONSES, ids)
    # A caller who goes on from one of these must not be taken for a stranger who said the same.
    _remember(connection, (gone_key(r[k], r["caller"]) for r in logged for k in ("history", "tail") if r[k]))
    responses = read_responses(connection, _ids(logged))
    messages = _rows(connection, "select role, text from messages where conversation_id = any(%(ids)s)", ids)
    said, asked = {m["text"] for m in messages}, {m["text"] for m in messages if m["role"] == "user"}
    prompts = {*texts, *_texts(connection, ANSWERED, ids)}
    unowned = [*named, *_ids(_rows(connection, CORRECTIONS, ids)), *release_shared(connection, ids)]
    prompts |= _texts(connection, "select text from prompts where conversation_id = any(%(ids)s)", ids)
    prompts |= _texts(connection, "select text from prompts where id = any(%(ids)s)", unowned)
    derived = unquote(connection, Erased(ids, set(_ids(logged)), asked, prompts, texts))
    derived += delete_derived(connection, prompts, said.union(*map(filed_under, responses)))
    own = [k for conversation in ids for k in (logged_in(conversation), labelled_in(conversation))]
    _rows(connection, "delete from askings where conversation = any(%(ids)s) returning 1", own)
    sql = "delete from prompts where id = any(%(ids)s) returning conversation_id is null and not logged as filed"
    from_files = sum(row["filed"] for row in _rows(connection, sql, unowned))
    conversations = _rows(connection, "delete from conversations where id = any(%(ids)s) returning id", ids)
    return Forgotten(len(responses) + from_files, derived, len(conversations))


def _remember(connection: Connection, keys: Iterable[int]) -> None:
    connection.execute(
        "insert into forgotten select unnest(%b::int8[]) on conflict do nothing", [sorted(keys)]
    )


def _rows(connection: Connection, sql: str, ids: Sequence[int]) -> list[Row]:
    """Planned afresh each time, as there may be one id or a thousand."""
    return connection.execute(sql, {"ids": list(ids)}, prepare=False).fetchall() if ids else []


def _texts(connection: Connection, sql: str, ids: Sequence[int]) -> set[str]:
    return {row["text"] for row in _rows(connection, sql, ids)}


def _ids(rows: Iterable[Row]) -> list[Any]:
    return [row["id"] for row in rows]
