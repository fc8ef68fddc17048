"""The examples that got better or worse in a comparison, kept for whoever decides. Deletion reaches them."""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import Prompt
from strop.llm import SYSTEM_ROLES, Message, last_said
from strop.store import Connection, Store, key

KEPT = 20
"""Of each kind, the largest changes first. A verdict's notes have the true totals."""
BETTER, WORSE = "got better", "got worse"


@dataclass(frozen=True)
class Shown:
    text: str
    score: float
    feedback: str


@dataclass(frozen=True)
class Changed:
    messages: list[Message]
    """What was asked, without the system text."""
    before: Shown
    after: Shown
    category: str = ""
    conversation: int | None = None

    @classmethod
    def of(cls, prompt: Prompt, before: Shown, after: Shown, category: str) -> "Changed":
        said = [message for message in prompt.chat() if message["role"] not in SYSTEM_ROLES]
        return cls(said, before, after, category, prompt.conversation)

    @property
    def gap(self) -> float:
        return self.after.score - self.before.score

    @property
    def question(self) -> str:
        return last_said(self.messages)


CHANGED = TypeAdapter(Changed)


def totals(examples: Sequence[Changed]) -> dict[str, int]:
    return {BETTER: sum(each.gap > 0 for each in examples), WORSE: sum(each.gap < 0 for each in examples)}


def worst(examples: Sequence[Changed], count: int = KEPT) -> list[Changed]:
    return sorted((each for each in examples if each.gap < 0), key=lambda each: each.gap)[:count]


def keep(connection: Connection, attempt_id: int, examples: Sequence[Changed]) -> None:
    best = sorted((each for each in examples if each.gap > 0), key=lambda each: -each.gap)[:KEPT]
    # A conversation that was deleted while the comparison ran stays deleted.
    connection.cursor().executemany(
        """insert into changed_examples select %s, %s, %s, %s, talk from (select %s::int8 as talk) given
           where talk is null or exists (select from conversations where id = talk)""",
        [
            (
                attempt_id,
                i,
                key(each.question),
                Jsonb(CHANGED.dump_python(each, mode="json")),
                each.conversation,
            )
            for i, each in enumerate([*worst(examples), *best])
        ],
    )


def of_proposal(store: Store, proposal_id: int) -> list[Changed]:
    """Those that got worse, then those that got better."""
    sql = """select example from changed_examples join proposals using (attempt_id)
             where proposals.id = %s order by position"""
    return [CHANGED.validate_python(row["example"]) for row in store.query(sql, [proposal_id])]
