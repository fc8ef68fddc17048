"""Take a quotation out of the system text that strop gave to other callers' requests."""

import json
from collections.abc import Sequence

from strop.conversations.derived import delete_derived
from strop.conversations.packing import pack, unpack
from strop.store import Connection


def unquote_served(connection: Connection, asset: str, quotations: Sequence[str]) -> None:
    """From the responses that were served under any version of a text asset, and from their prompts."""
    spellings = [json.dumps(quotation)[1:-1].encode() for quotation in quotations]

    def without(context: bytes) -> bytes:
        for spelling in spellings:
            context = context.replace(spelling, b"")
        return context

    # The lock keeps a new turn from being packed against a context as it was.
    sql = """select id from conversations where id in (select conversation_id from responses where versions ? %s)
             order by id for no key update"""
    ids = [row["id"] for row in connection.execute(sql, [asset])]
    sql = """select x.*, array_agg(r.id) as ids, array_agg(difference) as differences from contexts x
             join responses r on (r.conversation_id, context) = (x.conversation_id, x.number)
             where x.conversation_id = any(%s) group by x.conversation_id, x.number"""
    with connection.cursor("contexts", binary=True) as rows:
        for row in rows.execute(sql, [ids]):
            base = unpack(row["packed"])
            contexts = [unpack(difference, base) for difference in row["differences"]]
            if all(without(context) == context for context in (base, *contexts)):
                continue
            connection.execute(
                "update contexts set packed = %s where (conversation_id, number) = (%s, %s)",
                [pack(base := without(base)), row["conversation_id"], row["number"]],
            )
            connection.cursor().executemany(
                "update responses set difference = %s where id = %s",
                [(pack(without(c), base), own) for c, own in zip(contexts, row["ids"], strict=True)],
            )
    for quotation in quotations:
        changed = connection.execute(
            """update prompts p set text = replace(p.text, %(text)s, ''),
                                    messages = replace(p.messages::text, %(json)s, '')::jsonb
               from prompts was where was.id = p.id and strpos(p.text, %(text)s) > 0 returning was.text""",
            {"text": quotation, "json": json.dumps(quotation, ensure_ascii=False)[1:-1]},
        )
        delete_derived(connection, [row["text"] for row in changed])
