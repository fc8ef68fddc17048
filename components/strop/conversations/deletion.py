"""Delete stored prompts with everything made from them: on request, or when their time is up.

Snapshots, the ledger and MLflow's traces hold ids and figures only, so they have nothing to delete.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import sql
from psycopg.types.json import Jsonb

from strop.store import Row, Store, key


@dataclass(frozen=True)
class Forgotten:
    prompts: int = 0
    derived: int = 0
    """Rows that were made from them: features, cached replies and the like."""


def forget_text(store: Store, text: str) -> Forgotten:
    """In every goal: the prompt with this text, and each conversation that has it as a message."""
    found = store.query(
        "select id, text from prompts where text = %s or messages @> %s", [text, Jsonb([{"content": text}])]
    )
    return _forget(store, found, [text])


def forget_response(store: Store, response_id: str) -> Forgotten:
    """Every turn of the response's conversation, since each later prompt quotes the earlier ones."""
    found = store.query(
        """select distinct p.id, p.text from responses given
           join responses r using (goal_id, conversation)
           join outputs o on o.id = r.output_id join prompts p on p.id = prompt_id where given.id = %s""",
        [response_id],
    )
    return _forget(store, found)


def expire(store: Store, days: float) -> Forgotten:
    """Forget the goal's logged prompts that nobody has asked for `days`. Imported data is kept."""
    parameters = {"goal": store.goal_id, "seconds": days * 86_400}
    found = store.query(
        """select p.id, p.text
           from responses r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
           where r.goal_id = %(goal)s group by p.id
           having max(r.created_at) < now() - make_interval(secs => %(seconds)s)
              and p.created_at >= min(r.created_at)
              and not exists (
                  select from outputs x left join ratings on output_id = x.id left join pairs on output_a = x.id
                  where x.prompt_id = p.id
                    and (ratings.origin = 'people' and ratings.source <> 'feedback'
                         or pairs.origin = 'people' and pairs.source not in ('feedback', 'review')))""",
        parameters,
    )
    return _forget(store, found)


def _forget(store: Store, prompts: Sequence[Row], texts: Sequence[str] = ()) -> Forgotten:
    keys = list({key(text) for text in (*texts, *(prompt["text"] for prompt in prompts))})
    if not keys:
        return Forgotten()
    with store.transaction() as connection:
        tables = connection.execute(
            """select table_name from information_schema.columns join information_schema.tables
               using (table_schema, table_name)
               where table_schema = 'strop' and column_name = 'prompt_key' and table_type = 'BASE TABLE'"""
        ).fetchall()
        delete = sql.SQL("delete from {} where prompt_key = any(%s)")
        derived = sum(
            connection.execute(delete.format(sql.Identifier(table["table_name"])), [keys]).rowcount
            for table in tables
        )
        connection.execute("delete from prompts where id = any(%s)", [[prompt["id"] for prompt in prompts]])
    return Forgotten(len(prompts), derived)
