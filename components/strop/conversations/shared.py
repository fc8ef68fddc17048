"""Prompts that were served in format 1. All who asked one share it, and files may have labelled it too."""

from strop.store import Connection


def release_shared(connection: Connection, ids: list[int]) -> list[int]:
    """Take these conversations' labels and answers off them.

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
    return [row["id"] for row in connection.execute(query, given)]
