"""The shop's traffic under a policy tuned on it: how much is open to sharpening, and how long callers wait."""

import json
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import traffic
from benchmarks.sharpen.training import trained_on
from benchmarks.workspace import CACHE, ROOT, cached_store
from strop.conversations import logged
from strop.llm import Json
from strop.release import POLICY, REWARD, difference, estimate
from strop.sharpen import Models, tuning
from strop.store import Store
from strop_flows.cli.terminal import console, print_table
from tests.release.versions import promote
from tests.scripted_llm import Call, Say, ScriptedLLM
from tests.web.conftest import Server, running

SCORER = f"{ROOT}/benchmarks/traffic/scorer.py:grade"
LATENCY, SLOTS = 1.0, 4
# Conversations that are logged before tuning, and then others that are timed.
LOGGED, TIMED = 300, 50
LABELLED, ANSWERS = 120, 4


def scripted(call: Call, error_rate: float = 0.3) -> Say:
    message = traffic.assistant(call.body, error_rate)
    functions = [made["function"] for made in message.get("tool_calls", ())]
    return Say(message["content"] or "", [(f["name"], json.loads(f["arguments"])) for f in functions])


def through(server: Server, seen: list[Json] | None = None) -> Callable[[Json], Json]:
    """A chat function. It adds each request's body, reply and seconds to `seen`."""

    def chat(body: Json) -> Json:
        started = time.perf_counter()
        reply = server.http.post("/v1/chat/completions", json=body).raise_for_status().json()
        if seen is not None:
            seen.append({"body": body, "reply": reply, "seconds": time.perf_counter() - started})
        return reply["choices"][0]["message"]

    return chat


def run(selector: str) -> dict[str, Any]:
    """`selector` is `own`, for the shop's scorer, or `reward`, for a model trained on that scorer's labels."""
    llm, slots, seen = ScriptedLLM(scripted), threading.Semaphore(SLOTS), list[Json]()

    def slow(call: Call) -> Say:
        with slots:
            time.sleep(LATENCY)
        return scripted(call)

    shutil.rmtree(CACHE / f"waiting-{selector}", ignore_errors=True)
    with cached_store(f"waiting-{selector}") as store:
        store = store.changed(
            chat={"url": llm.url, "model": llm.model},
            scorer={"by": SCORER},
            features={"preset": "fast"},
            sharpen={"tune_templates": (), "held_out": 100},
            serve={"trial_share": 0},
        )
        with running(store) as server:
            for conversation in traffic.conversations(1, LOGGED):
                list(traffic.play(conversation, through(server)))
        if selector == "reward":
            _promote_reward_model(store)
        tuned = tuning.learn_policy(store, Models.of(store))
        promote(store, POLICY, tuned.policy.files())
        with running(store) as server:
            list(traffic.play(next(traffic.conversations(1, seed=2)), through(server)))
            llm.script = slow
            for conversation in traffic.conversations(1, TIMED, seed=1):
                list(traffic.play(conversation, through(server, seen)))
    llm.close()
    console.print(f"Selected by {selector}: {tuned.policy.describe()}, learned on {tuned.learned_on}")
    return _figures(seen) | {"open, of the logged": tuned.reach}


def _promote_reward_model(store: Store) -> None:
    """On further answers to logged requests, labelled by the shop's scorer."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        for response in logged(store, limit=2 * LABELLED, sample=True, per_group=1)[:LABELLED]:
            messages: Any = response.prompt.chat()
            texts = {traffic.assistant({"messages": messages, "seed": -n})["content"] for n in range(ANSWERS)}
            rated = [{"text": text, "score": int(traffic.grade(messages, text)[0])} for text in sorted(texts)]
            print(json.dumps({"prompt": messages, "candidates": rated}), file=file, flush=True)
        promote(store, REWARD, trained_on(store, Path(file.name)).files())


def _figures(seen: list[Json]) -> dict[str, Any]:
    """One answer's wait is taken as the stand-in's latency alone, so all that strop adds counts against it."""
    waits, groups = np.array([s["seconds"] for s in seen]) / LATENCY, [s["body"]["user"] for s in seen]
    marks = [s["reply"]["strop"]["sharpening"] for s in seen]
    ours = [_right(s["body"], s["reply"]["choices"][0]["message"]) for s in seen]
    alone = [_right(s["body"], traffic.assistant(s["body"])) for s in seen]
    draws = np.random.default_rng(0).choice(waits, (4000, len(waits)))
    figures = {
        name: f"{np.quantile(waits, q):.2f} "
        + "[{:.2f}, {:.2f}]".format(*np.quantile(np.quantile(draws, q, axis=1), [0.025, 0.975]))
        for name, q in {"median wait": 0.5, "95th percentile": 0.95}.items()
    } | {
        "requests": str(dict(Counter(marks))),
        "open, %": estimate([mark != "skipped" for mark in marks], groups).percent(),
        "drew further samples, %": f"{100 * np.mean([s['reply']['strop']['extra_tokens'] > 0 for s in seen]):.0f}",
        "gain by the shop's scorer": difference(ours, alone, groups).percent(signed=True),
    }
    print_table(["figure", "value"], figures.items())
    return figures


def _right(body: Json, message: Json) -> bool:
    return bool(message.get("tool_calls")) or traffic.grade(body["messages"], message["content"])[0]
