"""Each page, and searches of every kind, with the shop's traffic stored many times over."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from urllib.parse import urlencode

import psutil
import psycopg

from benchmarks.conversations.filling import count_messages, fill
from benchmarks.timing.calls import serving
from benchmarks.timing.clock import Row, call
from benchmarks.workspace import cached_store
from strop.conversations import logged
from strop.release import Evidence, assets, gate, ledger
from strop.release.changed import Changed, Shown, totals
from strop.store import Store

REPEATS = 5
CHANGED = 200


def pages(messages: int) -> Iterator[Row]:
    with cached_store(f"pages-{messages}") as store:
        if not assets.champions(store):
            fill(store, messages)
            _furnish(store)
        size = f"{count_messages(store):,} messages"

        def timed(name: str, work: Callable[[], object]) -> Row:
            work()
            started = _cpu_seconds(store)
            seconds = call(name, size, work, REPEATS)[2]
            return (
                name,
                f"{size}, {(_cpu_seconds(store) - started) / (1 + REPEATS):.3f} s of CPU",
                seconds,
                None,
            )

        with serving(os.environ | {"STROP_HOME": str(store.settings.home)}, store.settings) as ask:
            for name, path in _paths(store).items():
                yield timed(name, partial(ask, path))

            def vote() -> None:
                shown = ask("/compare").text
                ballot = re.findall(r'action="(/compare/\d+)"', shown)[0]
                ask(ballot, form={"vote": re.findall(r'name="vote" value="(\w+)"', shown)[0]})

            yield timed("Compare, a vote, and the next ballot", vote)


def _cpu_seconds(store: Store) -> float:
    """Of the server and Postgres together. Unlike the clock, it changes little when the cores are shared."""
    postgres = psutil.Process(store.query("select pg_backend_pid() as id")[0]["id"]).parent()
    assert postgres
    total = 0.0
    for process in {postgres, *postgres.children(), *psutil.Process().children()}:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _paths(store: Store) -> dict[str, str]:
    (latest,) = logged(store, feedback="down", limit=1)
    searches: dict[str, dict[str, object]] = {
        "a word in most conversations": {"q": "the"},
        "a word in one of twenty": {"q": "stove"},
        "a rare pair of words": {"q": "Tarn flask"},
        "a word in none": {"q": "zeppelin"},
        "two common words that never meet": {"q": "hello warranty"},
        "a phrase": {"q": '"cannot say"'},
        "an end user": {"q": latest.user},
        "thumbs down": {"feedback": "down"},
        "no feedback": {"feedback": "none"},
        "low scores": {"score": "low"},
        "high scores": {"score": "high"},
        "the latest version": {"version": "system:2"},
        "an old version": {"version": "system:1"},
        "an old week": {"since": date.today() - timedelta(300), "until": date.today() - timedelta(294)},
        "a word, thumbs down and a low score": {"q": "tent", "feedback": "down", "score": "low"},
        "a word and an old version": {"q": "warranty", "version": "system:1"},
    }
    return {
        "Overview": "/",
        "Overview of a year": "/?days=364",
        "its chart of feedback": "/panels/feedback",
        "its chart of scores": "/panels/score",
        "its chart of a year's scores": "/panels/score?days=364",
        "its progress to a verdict": "/panels/progress",
        "Conversations": "/conversations",
        **{f"search: {name}": f"/conversations?{urlencode(query)}" for name, query in searches.items()},
        "a conversation": f"/conversations/{latest.conversation}",
        "Releases": "/releases",
        "a proposal": "/proposals/2",
        "Models": "/models",
    }


def _furnish(store: Store) -> None:
    """A score for every answer, and two versions of a prompt: one that served the oldest, and one the latest."""
    store.query("insert into grades select id, 'grade', (hashtext(id) % 5 <> 0)::int, '' from responses")
    shown = [
        Changed(list(r.messages[1:]), Shown(r.output.text, i % 4 > 0, ""), Shown("Yes.", i % 4 == 0, ""))
        for i, r in enumerate(logged(store, limit=CHANGED))
    ]
    evidence = Evidence([1] * CHANGED, [0] * CHANGED, range(CHANGED), changed=shown, notes=totals(shown))
    for number, order in enumerate(("asc", "desc"), 1):
        files = {"text": f"Be brief, {number}.".encode()}
        version = assets.add_version(store, assets.Asset("system", "text"), files, {}, "", str(number))
        attempt = gate.submit(store, version, number - 1 or None, evidence)
        assert attempt.proposal
        ledger.approve(store, attempt.proposal)
        store.query(
            f"""update responses set versions = jsonb_build_object('system', %s::int) where id in (
                    select id from responses order by created_at {order}
                    limit (select count(*) / 20 from responses))""",
            [number],
        )
    with psycopg.connect(store.url, autocommit=True) as connection:
        connection.execute("vacuum analyze")
