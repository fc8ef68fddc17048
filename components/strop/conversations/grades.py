"""A scorer's grades of logged responses, and what a trial's conversations came to."""

from collections.abc import Sequence
from datetime import datetime

from strop.conversations.conversation import Logged
from strop.conversations.reading import logged
from strop.conversations.records import Prompt
from strop.llm import Message, concurrently
from strop.progress import progress
from strop.scoring import Answer, Identity, Question, Score, Scorer
from strop.store import Row, Store

BATCH = 100
IN_TRIAL = "responses r, jsonb_each(arms) as trial where (trial.value ->> 'promotion')::int8 = %(promotion)s"


class _Seen:
    """A logged request or answer, as a scorer takes it."""

    failure = None

    def __init__(self, text: str, messages: Sequence[Message] = ()) -> None:
        self.text, self.messages = text, messages

    def chat(self) -> Sequence[Message]:
        return self.messages


def grade_responses(store: Store, scorer: Scorer[Question, Answer], ids: Sequence[str]) -> None:
    """Grade those that this scorer has not. It saves as it goes, so a stopped run loses little."""

    def grade(response: Logged) -> Score:
        if not response.answer.get("content") or response.finish == "stopped":
            return Score(None, feedback="It is only a call to a tool, or the caller left before it ended.")
        # A judge reads the caller's own messages, so it cannot tell which served text was behind the answer.
        asked = _Seen(Prompt.of(response.messages).text, response.sent)
        return scorer.score(asked, [_Seen(response.output.text)])[0]

    name, known = str(scorer.identity), stored_grades(store, scorer.identity, ids)
    waiting = [each for each in ids if each not in known]
    for start in progress(range(0, len(waiting), BATCH), "Grading"):
        responses = logged(store, ids=waiting[start : start + BATCH])
        scores = list(concurrently(grade, responses, store.settings.scorer.parallel))
        # A scorer of the user's that gives no score at all may be down, so it is asked again the next time.
        if scorer.identity.kind == "own" and all(score.value is None for score in scores):
            continue
        with store.transaction() as connection:
            connection.cursor().executemany(
                "insert into grades select id, %s, %s, %s from responses where id = %s on conflict do nothing",
                [(name, s.value, s.feedback, r.id) for r, s in zip(responses, scores, strict=True)],
            )


def stored_grades(store: Store, scorer: Identity, ids: Sequence[str]) -> dict[str, Score]:
    sql = "select response_id, score, feedback from grades where scorer = %s and response_id = any(%s)"
    rows = store.query(sql, [str(scorer), list(ids)])
    return {row["response_id"]: Score(row["score"], feedback=row["feedback"]) for row in rows}


def trial_responses(store: Store, promotion: int, since: datetime) -> list[str]:
    sql = f"select r.id from {IN_TRIAL} and r.goal_id = %(goal)s and r.created_at >= %(since)s"
    rows = store.query(sql, {"promotion": promotion, "goal": store.goal_id, "since": since})
    return [row["id"] for row in rows]


def trial_conversations(store: Store, promotion: int, since: datetime, scorer: Identity | None) -> list[Row]:
    """Each one's `arm`, the mean `outcome` that people gave it, and the `grade` of its worst answer."""
    return store.query(
        f"""with served as (select r.id, conversation, trial.value ->> 'arm' as arm from {IN_TRIAL}
                            and r.goal_id = %(goal)s and r.created_at >= %(since)s)
            select arm, avg(outcome) as outcome, min(score) as grade from served
            left join feedback f on f.response_id = id and origin = 'people' and review <> 'picked'
            left join grades g on g.response_id = id and scorer = %(scorer)s group by conversation, arm""",
        {"promotion": promotion, "goal": store.goal_id, "since": since, "scorer": str(scorer)},
    )


def rated_conversations(store: Store, since: datetime, until: datetime) -> int:
    """How many served conversations people gave feedback on."""
    sql = """select count(distinct conversation) from feedback join responses on id = response_id
             where goal_id = %s and origin = 'people' and review <> 'picked' and outcome is not null
               and given_at between %s and %s"""
    return store.query(sql, [store.goal_id, since, until])[0]["count"]


def latest_responses(store: Store, limit: int) -> list[str]:
    sql = """select r.id from responses r join conversations c on c.id = conversation_id
             where r.goal_id = %s and source <> 'mined' order by created_at desc limit %s"""
    return [row["id"] for row in store.query(sql, [store.goal_id, limit])]
