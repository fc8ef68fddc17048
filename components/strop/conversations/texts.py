"""The texts behind row ids."""

from collections.abc import Iterable, Sequence

from strop.conversations.records import Prompt, stored_prompt
from strop.errors import InputError
from strop.store import Store


def examples(store: Store, output_ids: Iterable[int]) -> list[tuple[str, str]]:
    """(prompt, output) for each id, in order."""
    ids = [int(output_id) for output_id in output_ids]
    with store.transaction() as connection:
        sql = "select id, prompt_id, text from outputs where id = any(%b::bigint[])"
        outputs = {row["id"]: row for row in connection.execute(sql, [ids], binary=True)}
        sql = "select id, text from prompts where id = any(%b::bigint[])"
        wanted = list({row["prompt_id"] for row in outputs.values()})
        prompts = {row["id"]: row["text"] for row in connection.execute(sql, [wanted], binary=True)}
    try:
        return [(prompts[outputs[i]["prompt_id"]], outputs[i]["text"]) for i in ids]
    except KeyError as error:
        raise InputError("A prompt was deleted while it was in use. Run this again.") from error


def with_prompt(store: Store, output_ids: Sequence[int]) -> tuple[Prompt, list[str]] | None:
    """Some outputs of one prompt, in order. None if any has been deleted."""
    rows = store.query(
        """select p.*, o.text as output from unnest(%s::int8[]) with ordinality wanted (id, place)
           join outputs o using (id) join prompts p on p.id = prompt_id order by place""",
        [list(output_ids)],
    )
    return (stored_prompt(rows[0]), [row["output"] for row in rows]) if len(rows) == len(output_ids) else None
