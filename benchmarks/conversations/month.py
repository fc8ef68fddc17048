"""Days of the shop's traffic through `strop serve`, a check of what was stored, and then `strop run`."""

import asyncio
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from http.client import HTTPConnection
from itertools import islice
from typing import Any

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


@dataclass
class Sent:
    """By response id: whose conversation it was, a key of all that was said, and any feedback."""

    callers: dict[str, str] = field(default_factory=dict)
    said: dict[str, int] = field(default_factory=dict)
    feedback: dict[str, Json] = field(default_factory=dict)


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
    sent, coming = Sent(), list(traffic.conversations(days))
    async with rigged(store, _assistant) as rig:
        await asyncio.gather(
            *(asyncio.to_thread(_call, rig, coming[i::CALLERS], sent) for i in range(CALLERS))
        )
    return _audit(store, sent)


async def latency(store: Store) -> dict[str, Any]:
    """A day's requests, one at a time, each through strop and then straight to the LLM."""
    async with rigged(store, _assistant) as rig:
        strop, llm, added = Client(rig.url, store), Client(rig.llm_url, store), []

        def chat(request: Json) -> Json:
            strop.post(OPENAI.path, request)
            message = llm.post(OPENAI.path, request)["choices"][0]["message"]
            added.append(1000 * (strop.seconds - llm.seconds))
            return message

        await asyncio.to_thread(lambda: [list(traffic.play(held, chat)) for held in traffic.conversations(1)])
    low, high = np.sort(added)[np.array(binom.interval(0.95, len(added), 0.5), dtype=int)]
    median = Estimate(float(np.median(added)), low, high, len(added), len(added))
    return {"median": median, "99th percentile": float(np.percentile(added, 99))}


def verdict(store: Store, sources: str) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
    environment |= {"STROP_HOME": str(store.settings.home)}
    environment |= {"STROP_FEATURES__SOURCES": json.dumps(sources.split(","))}
    command = [sys.executable, "-m", "strop_flows.cli", "run", "--json"]
    ran = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    evidence = ran["evidence"]
    return {"verdict": ran["verdict"], "against": evidence["against"], "lead": Estimate(**evidence["lead"])}


def _call(rig: Rig, coming: list[traffic.Conversation], sent: Sent) -> None:
    client, latest = Client(rig.url, rig.store), ""

    def chat(request: Json) -> Json:
        nonlocal latest
        reply = client.post(OPENAI.path, request)
        latest, message = reply["id"], reply["choices"][0]["message"]
        sent.callers[latest], sent.said[latest] = held.id, _key([*request["messages"], message])
        return message

    for held in coming:
        for exchange in traffic.play(held, chat):
            if exchange.feedback:
                sent.feedback[latest] = exchange.feedback
                client.post("/v1/feedback", {"response_id": latest} | exchange.feedback)


def _audit(store: Store, sent: Sent) -> dict[str, int]:
    Journal(store).flush()
    whole = heard = 0
    callers: dict[int, set[str]] = {}
    ids = iter(sent.said)
    while batch := list(islice(ids, 1000)):
        for response in logged(store, ids=batch):
            whole += _key([*response.messages, response.answer]) == sent.said[response.id]
            callers.setdefault(response.conversation, set()).add(sent.callers[response.id])
            if given := sent.feedback.get(response.id):
                wanted = (given["thumb"] == "up", given.get("comment", ""))
                heard += [(each.outcome, each.comment) for each in response.feedback] == [wanted]
    labels = extract(store)
    return {
        "responses": len(sent.said),
        "responses lost or changed": len(sent.said) - whole,
        "conversations": len(set(sent.callers.values())),
        "conversations as stored": len(callers),
        "conversations that hold two": sum(len(each) > 1 for each in callers.values()),
        "thumbs": len(sent.feedback),
        "thumbs lost or changed": len(sent.feedback) - heard,
        "labels": len(labels),
        "groups of labels": labels["group_id"].nunique(),
    }


def _key(messages: list[Any]) -> int:
    parts = [(m["role"], m["content"] or "", m.get("tool_calls"), m.get("tool_call_id")) for m in messages]
    return key(json.dumps(parts, sort_keys=True))


async def _assistant(request: web.Request) -> web.StreamResponse:
    message = traffic.assistant(await request.json())
    return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
