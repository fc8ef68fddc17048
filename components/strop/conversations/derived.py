"""Rows that are filed under a prompt's text, such as vectors and recorded replies, and how a deletion finds them."""

from collections.abc import Iterable

from psycopg import sql

from strop.conversations.conversation import Logged
from strop.conversations.records import Prompt
from strop.llm import SEVERAL, content_text
from strop.store import Connection, Store, key

UNRECORDED = 0
"""Stands for any lender, for vectors from before loans were noted."""


def note_loans(store: Store, loans: Iterable[tuple[str, str]]) -> None:
    """Each first prompt's answer is about to be read beside the second, whose vectors must then go with it."""
    pairs = sorted({(key(lender), key(borrower)) for lender, borrower in loans})
    store.query(
        "insert into loans select * from unnest(%b::int8[], %b::int8[]) on conflict do nothing",
        [[lender for lender, _ in pairs], [borrower for _, borrower in pairs]],
    )


def filed_under(response: Logged) -> set[str]:
    """Each text that may stand for its request."""
    last = content_text(response.messages[-1].get("content")) if response.messages else ""
    own = () if response.system is None else (Prompt.of(response.messages, conversation=0).text,)
    return {last, response.prompt.text, *own}


def delete_derived(connection: Connection, prompts: Iterable[str], others: Iterable[str] = ()) -> int:
    """From each table with a `prompt_key`. `prompts` are stored ones, which may have lent an answer.

    Such a row can be made again, so one that two callers share goes too, unless it names its own conversation.
    """
    lenders = list(map(key, prompts))
    count = connection.execute(
        """with repaid as (delete from loans where lender = any(%b::int8[]) returning borrower)
           delete from features where prompt_key in (select borrower from repaid)""",
        [[*lenders, UNRECORDED] if lenders else []],
        prepare=False,
    ).rowcount
    tables = connection.execute(
        """select relname, 'conversation_id' = any(array_agg(attname)) as owned
           from pg_attribute join pg_class c on c.oid = attrelid
           where relnamespace = 'strop'::regnamespace and relkind = 'r'
             and attname in ('prompt_key', 'conversation_id')
           group by relname having 'prompt_key' = any(array_agg(attname))"""
    ).fetchall()
    keys = list({key(SEVERAL), *lenders, *map(key, others)})
    for table in tables:
        delete = sql.SQL("delete from {} where prompt_key = any(%b::int8[]) {}").format(
            sql.Identifier(table["relname"]), sql.SQL("and conversation_id is null" if table["owned"] else "")
        )
        count += connection.execute(delete, [keys], prepare=False).rowcount
    return count
