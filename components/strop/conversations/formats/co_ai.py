"""Read rated hypotheses straight from a co_ai database."""

from collections.abc import Iterator

import psycopg

from strop.conversations.formats.marks import UNRATED_ELO
from strop.conversations.records import Output, Prompt, Record
from strop.errors import InputError

QUERY = """select goal_text, coalesce(agent_name, ''), coalesce(prompt_text, ''), coalesce(h.text, ''),
                  nullif(elo_rating, %s)::float8, coalesce(enabled, true)
           from hypotheses h left join prompts p on p.id = h.prompt_id
           left join goals g on g.id = coalesce(h.goal_id, p.goal_id)
           order by 1, p.id, 4, 6, 5 nulls first"""


def read_co_ai(url: str) -> Iterator[tuple[str | None, Record]]:
    """Each hypothesis with its goal's text. Its Elo came from an LLM's tournament, so the origin is a judge."""
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            connection.read_only = True
            with connection.cursor("hypotheses") as cursor:
                cursor.itersize = 5000
                for goal, agent, prompt, text, elo, enabled in cursor.execute(QUERY, [UNRATED_ELO]):
                    output = Output(text, elo=elo, enabled=enabled)
                    yield goal, Record(Prompt(prompt, agent=agent), (output,), origin="judge", source="co_ai")
    except psycopg.Error as error:
        raise InputError(f"Could not read the co_ai database: {str(error).splitlines()[0]}") from error
