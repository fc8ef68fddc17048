"""Store what raters said of responses, and make labels of it. Only now does a logged request become a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from strop.conversations.conversation import Logged, Opinion
from strop.conversations.packing import storable
from strop.conversations.reading import read_responses
from strop.conversations.records import Output, Prompt, Record, stored_prompt
from strop.conversations.saving import save
from strop.store import Connection, Store, key

SOURCE = "feedback"
MAX_RIVALLED = 50_000
"""The longest prompt that is copied only so that reviewers can compare its answers."""


def save_opinions(store: Store, connection: Connection, given: Mapping[str, Sequence[Opinion]]) -> None:
    """From a file, by response id. One that is no later than the rater's stored word changes nothing."""
    said = [
        (response, opinion)
        for response in read_responses(connection, list(given))
        for opinion in given[response.id]
        if _note(connection, response.id, opinion, opinion.at or response.at)
    ]
    _label(store, connection, said)


def give_opinion(store: Store, connection: Connection, response: Logged, opinion: Opinion) -> None:
    _note(connection, response.id, opinion, datetime.now(UTC))
    _label(store, connection, [(response, opinion)])


def withdraw_rating(connection: Connection, response_id: str, rater: str) -> None:
    """Take back a named person's rating, and the label that was made of it."""
    whose = {"id": response_id, "rater": rater, "source": SOURCE}
    for sql in (
        "delete from feedback where (response_id, rater, kind, origin) = (%(id)s, %(rater)s, 'rating', 'people')",
        """delete from ratings where (rater, origin, source) = (%(rater)s, 'people', %(source)s)
           and output_id = (select output_id from responses where id = %(id)s)""",
    ):
        connection.execute(sql, whose)


def prefer(store: Store, connection: Connection, first: Logged, second: Logged, opinion: Opinion) -> None:
    """`opinion` is of the first. The pair has one home whichever is named first, so a changed mind replaces it."""
    assert opinion.outcome is not None
    now = datetime.now(UTC)
    _note(connection, first.id, opinion, now)
    _note(connection, second.id, replace(opinion, outcome=1 - opinion.outcome, comment=""), now)
    host, guest = sorted((first, second), key=lambda response: (response.turn.conversation, response.id))
    prompt, rater = _subject(connection, host)
    outputs = (first.output, second.output)
    preferred = "tie" if opinion.outcome == 0.5 else "a"
    record = Record(prompt, outputs, preferred, opinion.origin, opinion.rater or rater, source=SOURCE)  # type: ignore[arg-type]
    _save(store, connection, [(host, record)])
    if guest.conversation != host.conversation:
        connection.execute(
            """update outputs o set response_id = %s
               where id = %s and not exists (select from responses where output_id = o.id)""",
            [guest.id, guest.output.id(prompt.id(store.goal_id))],
        )


def keep_rivals(store: Store, connection: Connection, ids: Sequence[str]) -> None:
    """Offer reviewers what sharpening chose beside what it passed over, once in a conversation."""
    if not ids:
        return
    sql = """select distinct on (conversation_id) id from responses r where id = any(%s) and split is not null
             and not exists (select from prompts where conversation_id = r.conversation_id)
             order by conversation_id, number"""
    responses = read_responses(connection, [row["id"] for row in connection.execute(sql, [list(ids)])])
    records = [(r, Record(r.prompt, (r.output, *r.rivals))) for r in responses]
    _save(
        store, connection, [(r, record) for r, record in records if len(record.prompt.text) <= MAX_RIVALLED]
    )


def _note(connection: Connection, response_id: str, opinion: Opinion, at: datetime) -> bool:
    """Whether it was new. A vote that is only repeated keeps its time and its comment."""
    cursor = connection.execute(
        """insert into feedback as old
               (response_id, rater, kind, origin, outcome, comment, correction, given_at, review)
           values (%s, %s, %s, %s, %s, %s, %s, %s, %s) on conflict (response_id, rater, kind, origin) do update
           set outcome = excluded.outcome, comment = excluded.comment, correction = excluded.correction,
               review = excluded.review,
               given_at = case when old.outcome = excluded.outcome then old.given_at else excluded.given_at end
           where excluded.given_at > old.given_at
             and (old.outcome <> excluded.outcome or old.correction <> excluded.correction
                  or excluded.comment not in ('', old.comment))""",
        [
            *(response_id, storable(opinion.rater), opinion.kind, opinion.origin, opinion.outcome),
            *(
                storable(opinion.comment),
                storable(opinion.correction),
                at if at.tzinfo else at.replace(tzinfo=UTC),
                opinion.review,
            ),
        ],
    )
    return bool(cursor.rowcount)


def _label(store: Store, connection: Connection, said: Sequence[tuple[Logged, Opinion]]) -> None:
    records = []
    for response, opinion in said:
        if opinion.outcome is None:
            continue
        prompt, rater = _subject(connection, response)
        record = Record(prompt, origin=opinion.origin, rater=opinion.rater or rater, source=SOURCE)
        record, answer = replace(record, evidence=opinion.review != "picked"), response.output
        whose = (answer.id(prompt.id(store.goal_id)), storable(record.rater), record.origin, SOURCE)
        if opinion.kind == "correction":
            connection.execute(
                """delete from pairs using outputs o
                   where %s in (output_a, output_b) and o.id in (output_a, output_b) and o.source = 'correction'
                     and (rater, origin, pairs.source) = (%s, %s, %s)""",
                whose,
            )
            outputs = (Output(storable(opinion.correction), "correction"), answer)
            records.append((response, replace(record, outputs=outputs, preferred="a")))
        else:
            # A score is a thumb too, so that it teaches something when its prompt has no other answer.
            stars = 1 + 4 * opinion.outcome if opinion.kind == "score" else opinion.stars
            rated = replace(
                answer, score=stars, thumb=None if opinion.outcome == 0.5 else opinion.outcome > 0.5
            )
            # Saving replaces a rating of the same kind. One of the other kind would outlive the change of mind.
            connection.execute(
                "delete from ratings where (output_id, rater, origin, source) = (%s, %s, %s, %s) and kind = any(%s)",
                [*whose, [kind for kind in ("score", "thumb") if getattr(rated, kind) is None]],
            )
            records.append((response, replace(record, outputs=(rated,))))
    _save(store, connection, records)


def _subject(connection: Connection, response: Logged) -> tuple[Prompt, str]:
    """The prompt that its labels go on, and who rates it if nobody is named: whoever had the conversation."""
    shared = connection.execute(
        """select p.* from responses r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
           where r.id = %s and p.conversation_id is null""",
        [response.id],
    ).fetchone()
    if shared:
        return stored_prompt(shared), f"conversation {response.turn.conversation}"
    if response.user:
        return response.prompt, f"user {key(response.user) % 2**64:016x}"
    return response.prompt, f"conversation {response.conversation}"


def _save(store: Store, connection: Connection, records: Sequence[tuple[Logged, Record]]) -> None:
    """One whose prompt is too long to learn from keeps its feedback, and gets no label."""
    if not records:
        return
    set_aside = save(store, [record for _, record in records], connection).set_aside
    connection.cursor().executemany(
        "update responses set output_id = %s where id = %s and output_id is null",
        [
            (response.output.id(record.prompt.id(store.goal_id)), response.id)
            for i, (response, record) in enumerate(records)
            if i not in set_aside
        ],
    )
