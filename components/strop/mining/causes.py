"""Why each complaint was made, and which complaints share a cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import numpy as np
from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import Failure, Finding, clipped, redacted, transcripts
from strop.llm import PromptTooLong, chat_model, concurrently, redact
from strop.mining import judging
from strop.mining.clusters import Cluster, cluster
from strop.mining.complaints import Complaint
from strop.mining.signals import QUOTE
from strop.progress import progress
from strop.store import Store

CATEGORY = "complaint"
NO_REASON = "Nobody said why"
SAME_MEANING = 0.6
RECURRING = 5
FAILURE = TypeAdapter(Failure)
SAID = {
    "thumbs_down": "voted down",
    "comment": "commented on",
    "correction": "corrected",
    "scorer": "scored low",
}


def by_cause(store: Store, complaints: Sequence[Complaint]) -> list[Cluster]:
    """Largest first. They are stored too, in place of the last run's."""
    judged = _judged(store, [each for each in complaints if not _stated(each)])
    failures = [_failure(each, judged.get(each.response.id)) for each in complaints]
    found = _merged(store, cluster(failures))
    rows = [
        (number, position, Jsonb(FAILURE.dump_python(failure)), failure.transcript)
        for number, each in enumerate(found)
        for position, failure in enumerate(each.failures)
    ]
    with store.transaction() as connection:
        connection.execute("delete from complaints where goal_id = %s", [store.goal_id])
        connection.cursor().executemany(
            "insert into complaints select id, goal_id, %s, %s, %s from responses where id = %s on conflict do nothing",
            rows,
        )
    return found


def stored_causes(store: Store) -> list[Cluster]:
    """What the latest mining found, less what was deleted since. Each failure's `transcript` is a response's id."""
    sql = "select cause, failure from complaints where goal_id = %s order by cause, position"
    grouped = groupby(store.query(sql, [store.goal_id]), lambda row: row["cause"])
    causes = [tuple(FAILURE.validate_python(row["failure"]) for row in rows) for _, rows in grouped]
    return [Cluster(CATEGORY, failures[0].root_cause, failures) for failures in causes]


def _stated(complaint: Complaint) -> str:
    """The scorer names one fault always in the same words, so it goes before a comment."""
    return redact(complaint.grade.feedback if complaint.grade else "") or complaint.comment


def _failure(complaint: Complaint, judged: Finding | None) -> Failure:
    response = complaint.response
    what = f"It was {' and '.join(SAID[name] for name in complaint.signals)}"
    words = complaint.comment or complaint.correction
    return Failure(
        transcript=response.id,
        category=CATEGORY,
        task=clipped(redact(complaint.question), QUOTE),
        failure=f"{what}: “{clipped(words, QUOTE)}”" if words else what,
        root_cause=clipped(_stated(complaint) or (judged.root_cause if judged else NO_REASON), QUOTE),
        quote=clipped(redact(response.output.text), QUOTE),
        source=f"{response.source} on {response.at:%Y-%m-%d}",
        score=1.0 if complaint.by_people else 0.9,
        signals=complaint.signals,
        tools=(),
    )


def _judged(store: Store, complaints: Sequence[Complaint]) -> dict[str, Finding | None]:
    """An LLM reads those that came with no reason. Its replies are recorded, so each is read once."""
    settings = store.settings
    if not (settings.chat.configured if settings.mining.judge is None else settings.mining.judge):
        return {}
    model = chat_model(settings.chat, settings.chat.judge_model, store)

    def read(complaint: Complaint) -> Finding | None:
        response = complaint.response
        said = [*response.messages, response.answer, {"role": "user", "content": complaint.objection}]
        with suppress(PromptTooLong, ValueError):
            whole = redacted(transcripts.transcript(response.id, response.source, said))
            reply = model.complete(replace(judging.request(whole), about=response.prompt.text))
            return next(iter(judging.judgement(whole, reply) or ()), None)
        return None

    wanted = complaints[: settings.mining.judge_limit]
    found = progress(concurrently(read, wanted, model.concurrency), "Judging", len(wanted))
    return {each.response.id: finding for each, finding in zip(wanted, found, strict=True)}


def _established(cause: Cluster) -> bool:
    """Whether the scorer keeps naming it. It tells such causes apart on purpose, however alike they sound."""
    return sum("scorer" in failure.signals for failure in cause.failures) >= RECURRING


def _merged(store: Store, clusters: Sequence[Cluster]) -> list[Cluster]:
    """People say one thing in many ways, so a cause joins a larger one that means the same."""
    from strop.reward import Embedder

    named = [each for each in clusters if each.root_cause != NO_REASON]
    if len(named) < 2 or all(map(_established, named)):
        return list(clusters)
    vectors = (
        Embedder(store.settings.features.embedding).embed([each.root_cause for each in named]).astype(float)
    )
    members: dict[int, tuple[Failure, ...]] = {}
    for i, each in enumerate(named):
        leaders = [j for j in members if not (_established(each) and _established(named[j]))]
        cosines = vectors[leaders] @ vectors[i]
        home = leaders[int(np.argmax(cosines))] if leaders and cosines.max() >= SAME_MEANING else i
        members[home] = members.get(home, ()) + each.failures
    merged = [Cluster(CATEGORY, own[0].root_cause, own) for own in members.values()]
    return sorted(
        [*merged, *(each for each in clusters if each not in named)], key=lambda each: -len(each.failures)
    )
