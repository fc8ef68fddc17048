"""What logging, listing and deleting cost as the store grows to a million messages."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import psutil

from benchmarks.conversations.filling import LOGGED, count_messages, fill, requests
from strop.conversations import Conversation, Journal, logged
from strop.forgetting import expire, forget
from strop.release import Estimate, estimate
from strop.store import Store

ROUNDS = 5
REQUESTS, PAGES, USERS, EXPIRED = 400, 10, 10, 150


def growth(store: Store, steps: int) -> Iterator[tuple[int, dict[str, Estimate]]]:
    """How many messages are stored, and the CPU milliseconds of each job. Each step has eight times as many."""
    forget(store, text="This loads the rules for secrets.")
    for step in range(steps):
        if not (done := store.settings.home / f"step-{step}.json").exists():
            fill(store, LOGGED * 8**step * 9 // 10 if step else LOGGED)
            size = count_messages(store)
            rounds = [_round(store, size + number) for number in range(ROUNDS)]
            done.write_text(json.dumps([size, rounds]))
        size, rounds = json.loads(done.read_text())
        yield size, {job: estimate([each[job] for each in rounds], bounds=None) for job in rounds[0]}


def _round(store: Store, seed: int) -> dict[str, float]:
    coming = [_without_feedback(request) for request in islice(requests(1, seed), REQUESTS)]
    sql = "select end_user from conversations order by id limit %s"
    users = {row["end_user"] for row in store.query(sql, [USERS])}
    sql = """select extract(epoch from now() - last_at)::float8 / 86400 as days from conversations
             order by last_at offset %s limit 1"""
    days = store.query(sql, [EXPIRED])[0]["days"]

    def log() -> int:
        journal = Journal(store)
        for request in coming:
            journal.add(request)
        journal.flush()
        return len(coming)

    cost = partial(_milliseconds, store)
    return {
        "log a request": cost(log),
        "list the latest 50 responses": cost(lambda: len([logged(store, limit=50) for _ in range(PAGES)])),
        "expire a conversation": cost(lambda: expire(store, days).conversations),
        "delete an end user": cost(lambda: len([forget(store, user=user) for user in users])),
        "delete by a text": cost(lambda: len([forget(store, text=f"Nobody said this, number {seed}.")])),
    }


def _without_feedback(request: Conversation) -> Conversation:
    (response,) = request.responses or ()
    return replace(request, responses=(replace(response, feedback=()),))


def _milliseconds(store: Store, job: Callable[[], int]) -> float:
    """Of this process and of its Postgres sessions, for each of the things that `job` counts."""
    sessions = store.query("select pid from pg_stat_activity where backend_type = 'client backend'")

    def spent() -> float:
        total = time.process_time()
        for session in sessions:
            with suppress(psutil.NoSuchProcess):
                total += sum(psutil.Process(session["pid"]).cpu_times()[:2])
        return total

    before, count = spent(), job()
    return 1000 * (spent() - before) / count
