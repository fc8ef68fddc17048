"""Days of the shop's traffic through `strop serve`, a check of what was stored, and then `strop run`."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
from aiohttp import web
from scipy.stats import binom

from benchmarks import traffic
from benchmarks.serve.rig import Rig, rigged
from strop.conversations import Journal, logged
from strop.labels import extract
from strop.llm import OPENAI, Json
from strop.release import Estimate
from strop.store import Store, key
from strop.web.credentials import access_token

CALLERS = 4
NOTING = threading.Lock()


class Sent(NamedTuple):
    id: str
    conversation: str
    said: int
    """A key of the request's messages and the answer."""
    feedback: Json | None


class Client:
    """One connection, kept open."""

    def __init__(self, url: str, store: Store) -> None:
        self.connection = HTTPConnection(url.removeprefix("http://"))
        self.headers = {"authorization": f"Bearer {access_token(store.settings)}"}
        self.seconds = 0.0

    def post(self, path: str, body: Json) -> Json:
        content, started = json.dumps(body).encode(), time.perf_counter()
        self.connection.request("POST", path, content, self.headers)
        reply = self.connection.getresponse()
        read, self.seconds = reply.read(), time.perf_counter() - started
        if reply.status != 200:
            raise SystemExit(f"{path} gave {reply.status}: {read!r}")
        return json.loads(read)


async def month(store: Store, days: int) -> dict[str, int]:
    """Each conversation is noted in a file as it ends, so a run that was stopped can go on."""
    with (store.settings.home / "sent.jsonl").open("a+", buffering=1) as file:

        def sent() -> dict[str, Sent]:
            file.seek(0)
            return {each[0]: Sent(*each) for line in file.readlines() for each in json.loads(line)}

        done = {each.conversation for each in sent().values()}
        if coming := [held for held in traffic.conversations(days) if held.id not in done]:
            async with rigged(store, _assistant) as rig:
                callers = (asyncio.to_thread(_call, rig, coming[i::CALLERS], file) for i in range(CALLERS))
                await asyncio.gather(*callers)
        return _audit(store, sent())


async def latency(store: Store) -> dict[str, Any]:
    """A day's requests, one at a time, each through strop and then straight to the LLM."""
    async with rigged(store, _assistant) as rig:
        strop, llm, added = Client(rig.url, store), Client(rig.llm_url, store), []

        def on_path() -> float:
            """CPU seconds of the server's event loop. Storing is done by other threads."""
            return next(sum(thread[1:]) for thread in rig.server.threads() if thread.id == rig.server.pid)

        before = on_path()

        def chat(request: Json) -> Json:
            strop.post(OPENAI.path, request)
            message = llm.post(OPENAI.path, request)["choices"][0]["message"]
            added.append(1000 * (strop.seconds - llm.seconds))
            return message

        await asyncio.to_thread(lambda: [list(traffic.play(held, chat)) for held in traffic.conversations(1)])
        cpu = 1000 * (on_path() - before) / len(added)
    low, high = np.sort(added)[np.array(binom.interval(0.95, len(added), 0.5), dtype=int)]
    median = Estimate(float(np.median(added)), low, high, len(added), len(added))
    return {
        "median": median,
        "fastest tenth": float(np.percentile(added, 10)),
        "CPU on the request's path": cpu,
    }


def verdict(store: Store, sources: str) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
    environment |= {"STROP_HOME": str(store.settings.home)}
    environment |= {"STROP_FEATURES__SOURCES": json.dumps(sources.split(","))}
    command = [sys.executable, "-m", "strop_flows.cli", "run", "--json"]
    ran = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    evidence = ran["evidence"]
    return {"verdict": ran["verdict"], "against": evidence["against"], "lead": Estimate(**evidence["lead"])}


def _call(rig: Rig, coming: list[traffic.Conversation], file: IO[str]) -> None:
    client, ids = Client(rig.url, rig.store), []

    def chat(request: Json) -> Json:
        reply = client.post(OPENAI.path, request)
        ids.append(reply["id"])
        return reply["choices"][0]["message"]

    for held in coming:
        sent = []
        for exchange in traffic.play(held, chat):
            said = _key([*exchange.request["messages"], exchange.message])
            sent.append(Sent(ids[-1], held.id, said, exchange.feedback))
            if exchange.feedback:
                client.post("/v1/feedback", {"response_id": ids[-1]} | exchange.feedback)
        with NOTING:
            file.write(f"{json.dumps(sent)}\n")


def _audit(store: Store, sent: dict[str, Sent]) -> dict[str, int]:
    Journal(store).flush()
    whole = heard = 0
    callers: dict[int, set[str]] = {}
    ids = iter(sent)
    while batch := list(islice(ids, 1000)):
        for response in logged(store, ids=batch):
            own = sent[response.id]
            whole += _key([*response.messages, response.answer]) == own.said
            callers.setdefault(response.conversation, set()).add(own.conversation)
            if own.feedback:
                wanted = (own.feedback["thumb"] == "up", own.feedback.get("comment", ""))
                heard += [(each.outcome, each.comment) for each in response.feedback] == [wanted]
    labels, thumbs = extract(store), sum(bool(each.feedback) for each in sent.values())
    return {
        "responses": len(sent),
        "responses lost or changed": len(sent) - whole,
        "conversations": len({each.conversation for each in sent.values()}),
        "conversations as stored": len(callers),
        "conversations that hold two": sum(len(each) > 1 for each in callers.values()),
        "thumbs": thumbs,
        "thumbs lost or changed": thumbs - heard,
        "labels": len(labels),
        "groups of labels": labels["group_id"].nunique(),
    }


def _key(messages: list[Any]) -> int:
    parts = [(m["role"], m["content"] or "", m.get("tool_calls"), m.get("tool_call_id")) for m in messages]
    return key(json.dumps(parts, sort_keys=True))


async def _assistant(request: web.Request) -> web.StreamResponse:
    message = traffic.assistant(await request.json())
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
