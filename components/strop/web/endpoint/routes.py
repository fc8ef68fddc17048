"""The routes that applications call."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import JSONResponse, Response

from strop.conversations import (
    Feedback,
    Prompt,
    UnknownResponse,
    record_feedback,
)
from strop.forgetting import doubt, forget
from strop.llm import ANTHROPIC, OLLAMA, OPENAI, RESPONSES, Dialect, Json, Refusal, servers_id
from strop.release import REWARD
from strop.web.endpoint import bodies
from strop.web.endpoint.exchange import exchanged
from strop.web.endpoint.lineup import Reward
from strop.web.endpoint.proxy import Relayed, asked_in
from strop.web.service import Running, Service

if TYPE_CHECKING:
    from strop.reward import Scores

router = APIRouter()


def _chat_route(dialect: Dialect) -> None:
    @router.post(dialect.path)
    async def chat(request: Request, service: Running) -> Response:
        return Relayed(exchanged(service, dialect, await asked_in(request)))


for _dialect in (OPENAI, OLLAMA, RESPONSES, ANTHROPIC):
    _chat_route(_dialect)


@router.post("/v1/score")
async def score(request: Request, service: Running) -> Json:
    asked = bodies.parsed(await request.body(), bodies.ScoreRequest)
    reward, prompt = _reward(service), Prompt.of(asked.prompt).text
    found = _figures(await service.scorer.score(reward, prompt, [asked.output]), 0) | {
        "version": reward.number
    }
    if asked.explain:
        claim = await asyncio.to_thread(reward.model.features.least_supported, prompt, asked.output)
        found["least_supported"] = claim and vars(claim)
    return found


@router.post("/v1/rank")
async def rank(request: Request, service: Running) -> Json:
    asked = bodies.parsed(await request.body(), bodies.RankRequest)
    reward, prompt = _reward(service), Prompt.of(asked.prompt).text
    scores = await service.scorer.score(reward, prompt, asked.outputs, as_set=True)
    # Outside the batch, which would otherwise wait for a judge.
    scores = await asyncio.to_thread(reward.model.settled, prompt, asked.outputs, scores, None)
    order = (-scores.values).argsort(kind="stable").tolist()
    return {"ranking": [{"index": i} | _figures(scores, i) for i in order], "version": reward.number}


@router.post("/v1/feedback")
async def feedback(request: Request, service: Running) -> Json:
    given = bodies.parsed(await request.body(), Feedback)

    def commit() -> tuple[str, str]:
        service.journal.flush()
        return record_feedback(service.store, given)

    try:
        response_id, kind = await service.stored(commit)
    except UnknownResponse as error:
        raise Refusal(404, str(error)) from error
    service.metrics.feedback.labels(kind).inc()
    return {"response_id": response_id, "stored": kind}


@router.delete("/v1/responses/{response_id}")
async def forget_response(response_id: str, request: Request, service: Running) -> Response:
    try:
        return await _forgotten(service, f"response {response_id}", response=response_id)
    finally:
        # A server with the Responses API may keep a copy of its own.
        if servers_id(response_id) != response_id:
            with suppress(Refusal):
                async with service.upstream.passed_on(await asked_in(request)):
                    pass


@router.delete("/v1/conversations/{name:path}")
async def forget_conversation(name: str, service: Running, user: str | None = None) -> Response:
    return await _forgotten(service, f"conversation named {name}", conversation=name, user=user)


@router.delete("/v1/users/{user:path}")
async def forget_user(user: str, service: Running) -> Response:
    return await _forgotten(service, f"conversation of the user {user}", user=user)


@router.get("/health")
async def health(service: Running) -> Json:
    """200 for as long as it can answer. It needs no token, so it names no cause."""
    troubles = {"database": service.outage, "champions": service.lineup.problems}
    failing = [name for name, trouble in troubles.items() if trouble]
    return {"status": "degraded" if failing else "ok", "failing": failing}


@router.get("/metrics")
async def metrics(service: Running) -> Response:
    service.metrics.champion.clear()
    for name, number in service.lineup.champions.items():
        service.metrics.champion.labels(name).set(number)
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _forgotten(service: Service, what: str, **which: Any) -> Response:
    """207 says that some of the caller's words may be left."""
    forgotten = await service.stored(partial(forget, service.store, **which))
    if not (forgotten.conversations or forgotten.prompts):
        raise Refusal(404, f"There is no stored {what}.")
    if forgotten.unsure:
        return JSONResponse(vars(forgotten) | {"message": doubt(forgotten)}, 207)
    return JSONResponse(vars(forgotten))


def _reward(service: Service) -> Reward:
    lineup = service.lineup
    if (reward := lineup.get(REWARD.name, lineup.champions)) is None:
        raise Refusal(409, "No reward model is in use. Train one with `strop run`, and approve it.")
    return reward


def _figures(scores: "Scores", i: int) -> Json:
    return {"score": float(scores.values[i]), "uncertainty": float(scores.uncertainty[i])}
