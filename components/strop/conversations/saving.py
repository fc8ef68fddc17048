"""Write records to the store in bulk. Saving the same record twice adds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.conversations.records import Record
from strop.conversations.splits import STRAY, place_prompts, settle
from strop.conversations.votes import Votes
from strop.scoring import CHECKS
from strop.store import Connection, Store, insert_rows

MAX_TEXT = 1_000_000
PROMPTS = (
    "id int8, goal_id int8, text text, messages jsonb, agent text, "
    "conversation_id int8, end_user text, question int8, group_id int8, split text"
)
OUTPUTS = "id int8, prompt_id int8, text text, source text"


@dataclass
class Saved:
    added: int = 0
    duplicates: int = 0
    set_aside: dict[int, str] = field(default_factory=dict)
    """Reasons, by position in the list of records."""


def save(
    store: Store, records: Sequence[Record], connection: Connection | None = None, votes: Votes | None = None
) -> Saved:
    """Store records, in the caller's transaction if one is given. The caller ends that with `settle`."""
    if connection is None:
        with store.transaction() as connection:
            saved = save(store, records, connection)
            settle(connection)
            return saved
    saved = Saved(set_aside={i: reason for i, record in enumerate(records) if (reason := unfit(record))})
    saved.set_aside |= _deleted(connection, records) | _forgotten(connection, store.goal_id, records)
    fit = [i for i in range(len(records)) if i not in saved.set_aside]
    batch = _Batch(store.goal_id, votes or Votes())
    placed = place_prompts(connection, store.goal_id, [records[i].prompt for i in fit])
    touched = [
        batch.add(records[i], (question, group_id, STRAY if stray else split))
        for i, (question, (group_id, split), stray) in zip(fit, placed, strict=True)
    ]
    store.add_goal(connection, wait=False)
    changed = batch.write(connection)
    for ids in touched:
        saved.added += not changed.isdisjoint(ids)
        changed.difference_update(ids)
    saved.duplicates = len(touched) - saved.added
    return saved


def _deleted(connection: Connection, records: Sequence[Record]) -> dict[int, str]:
    """Records whose conversation went while they were being made. The others' are held until the commit."""
    if not (wanted := {record.prompt.conversation for record in records} - {None}):
        return {}
    sql = "select id from conversations where id = any(%s) order by id for key share"
    gone = wanted - {row["id"] for row in connection.execute(sql, [list(wanted)], prepare=False)}
    return {i: "its conversation was deleted" for i, r in enumerate(records) if r.prompt.conversation in gone}


def _forgotten(connection: Connection, goal_id: int, records: Sequence[Record]) -> dict[int, str]:
    """Records whose prompt was deleted with its end user."""
    if not (ids := {i: record.prompt.id(goal_id) for i, record in enumerate(records) if record.prompt.user}):
        return {}
    sql = "select key from forgotten where key = any(%b::int8[])"
    gone = {row["key"] for row in connection.execute(sql, [list(ids.values())], prepare=False)}
    return {i: "its user was deleted" for i, own in ids.items() if own in gone}


def unfit(record: Record) -> str | None:
    prompt = record.prompt
    if not prompt.text.strip():
        return "the prompt is empty"
    texts = [("prompt", prompt.text), ("agent, rater or source", prompt.agent + record.rater + record.source)]
    texts += [("check", str(check.value)) for check in record.checks]
    for name, text in texts + [("output", output.text + output.source) for output in record.outputs]:
        if len(text) > MAX_TEXT:
            return f"the {name} has {len(text):,} characters, and the limit is {MAX_TEXT:,}"
        if "\0" in text:
            return f"the {name} holds a NUL character"
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                return f"the {name} holds half of a surrogate pair"
    return None


class _Batch:
    def __init__(self, goal_id: int, votes: Votes) -> None:
        self.goal_id = goal_id
        self.prompts: dict[int, tuple[Any, ...]] = {}
        self.outputs: dict[int, tuple[Any, ...]] = {}
        self.votes = votes
        self.states: dict[int, tuple[Any, ...]] = {}
        self.checks: dict[int, str] = {}

    def add(self, record: Record, placement: tuple[int, int, str]) -> list[int]:
        """Queue a record's rows, and return their ids."""
        prompt = record.prompt
        prompt_id = prompt.id(self.goal_id)
        self.prompts[prompt_id] = (
            self.goal_id,
            prompt.text,
            prompt.messages,
            prompt.agent,
            prompt.conversation,
            prompt.user,
            *placement,
        )
        if record.checks:
            self.checks[prompt_id] = CHECKS.dump_json(record.checks).decode()
        output_ids = [output.id(prompt_id) for output in record.outputs]
        for output_id, output in zip(output_ids, record.outputs, strict=True):
            self.outputs.setdefault(output_id, (prompt_id, output.text, output.source))
            if output.elo is not None or output.enabled is not None:
                self.states[output_id] = (output_id, output.elo, record.origin, output.enabled)
        return [prompt_id, *output_ids, *self.votes.add(record, output_ids)]

    def write(self, connection: Connection) -> set[int]:
        """Write the queued rows, and return the ids of those that were new or changed."""
        changed = set(insert_rows(connection, "prompts", PROMPTS, self.prompts))
        changed.update(
            insert_rows(connection, "outputs", OUTPUTS, self.outputs), self.votes.write(connection)
        )
        if self.states:
            cursor = connection.execute(
                """update outputs o set elo = coalesce(s.elo, o.elo), enabled = coalesce(s.enabled, o.enabled),
                          elo_origin = case when s.elo is null then o.elo_origin else s.origin end
                   from unnest(%s::int8[], %s::float8[], %s::text[], %s::bool[]) as s (id, elo, origin, enabled)
                   where o.id = s.id and (coalesce(s.elo, o.elo), coalesce(s.enabled, o.enabled))
                                         is distinct from (o.elo, o.enabled)
                   returning o.id""",
                [list(column) for column in zip(*self.states.values(), strict=True)],
            )
            changed.update(row["id"] for row in cursor)
        if self.checks:
            cursor = connection.execute(
                """insert into checks select * from unnest(%s::int8[], %s::jsonb[])
                   on conflict (prompt_id) do update set checks = excluded.checks
                   where checks.checks <> excluded.checks returning prompt_id""",
                [list(self.checks), list(self.checks.values())],
            )
            changed.update(row["prompt_id"] for row in cursor)
        return changed
