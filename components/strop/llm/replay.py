"""Recorded replies, so that a run that is repeated or resumed asks nothing twice."""

import json
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from strop.llm.chat import Reply, Request
from strop.store import Store, key

REPLY = TypeAdapter(Reply)
SEVERAL = "\0several prompts"
"""What a request is `about` if it quotes more than one. Its recorded reply goes at any deletion."""


def request_key(identity: str, request: Request) -> int:
    asked: list[Any] = [
        list(request.messages),
        list(request.tools),
        request.max_tokens,
        float(request.temperature or 0),
    ]
    if request.options is not None:
        asked.append([request.protocol, request.options])
    if request.schema:
        asked.append(request.schema)
    return key(identity, json.dumps(asked, sort_keys=True), request.sample, request.logprobs)


def recorded(store: Store, identity: str, request: Request) -> Reply | None:
    rows = store.query("select reply from replies where key = %s", [request_key(identity, request)])
    return replace(REPLY.validate_json(rows[0]["reply"]), replayed=True) if rows else None


def record(store: Store, identity: str, request: Request, reply: Reply) -> None:
    about = request.about or request.messages[-1].get("content")
    store.query(
        "insert into replies (key, prompt_key, reply) values (%s, %s, %s) on conflict do nothing",
        [request_key(identity, request), key(about), REPLY.dump_json(reply).decode()],
    )
