"""The routes that applications call."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from strop.conversations import (
    Feedback,
    Forgotten,
    Name,
    Prompt,
    UnknownResponse,
    forget_response,
    record_feedback,
)
from strop.llm import OLLAMA, OPENAI, Dialect, Json, Message, Refusal, error_body
from strop.release import REWARD
from strop.web.endpoint import bodies
from strop.web.endpoint.exchange import Exchange
from strop.web.service import Running, Service

if TYPE_CHECKING:
    from strop.reward import Scores

Body = TypeVar("Body", bound=BaseModel)
router = APIRouter()


@router.post(OPENAI.path)
async def chat_completions(request: Request, service: Running) -> Response:
    return await _chat(request, service, OPENAI)


@router.post(OLLAMA.path)
async def ollama_chat(request: Request, service: Running) -> Response:
    return await _chat(request, service, OLLAMA)


@router.get("/v1/models")
async def models(service: Running) -> Json:
    return await service.upstream.models()


@router.get("/api/tags")
async def ollama_tags(service: Running) -> Json:
    return await service.upstream.tags()


@router.post("/v1/score")
async def score(request: Request, service: Running) -> Json:
    asked = await _parsed(request, bodies.ScoreRequest)
    version, scores = await _scores(service, asked.prompt, [asked.output], as_set=False)
    return _figures(scores, 0) | {"version": version}


@router.post("/v1/rank")
async def rank(request: Request, service: Running) -> Json:
    asked = await _parsed(request, bodies.RankRequest)
    version, scores = await _scores(service, asked.prompt, asked.outputs, as_set=True)
    order = (-scores.values).argsort(kind="stable").tolist()
    return {"ranking": [{"index": i} | _figures(scores, i) for i in order], "version": version}


@router.post("/v1/feedback")
async def feedback(request: Request, service: Running) -> Json:
    given = await _parsed(request, Feedback)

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
async def forget(response_id: Name, service: Running) -> Forgotten:
    await service.stored(service.journal.flush)
    forgotten = await service.stored(forget_response, service.store, response_id)
    if not forgotten.prompts:
        raise Refusal(404, f"There is no stored response {response_id}.")
    return forgotten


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


async def _chat(request: Request, service: Service, dialect: Dialect) -> Response:
    await _parsed(request, bodies.Chat)
    try:
        body = orjson.loads(await request.body())
    except orjson.JSONDecodeError as error:
        raise Refusal(400, f"The body is not JSON: {error}.") from error
    conversation = request.headers.get("x-strop-conversation", "")[:200]
    exchange = await Exchange.begin(service, dialect, body, conversation or None)
    pieces = exchange.pieces()
    if dialect.streams(body):
        # Waiting for the first piece lets a failure to start keep its HTTP status.
        first = await anext(pieces)
        return _Stream(dialect, first, pieces, _headers(exchange))
    (whole,) = [piece async for piece in pieces]
    return Response(orjson.dumps(whole), headers=_headers(exchange), media_type="application/json")


class _Stream(StreamingResponse):
    def __init__(self, dialect: Dialect, first: Json, rest: AsyncGenerator[Json, None], headers: Any) -> None:
        self.dialect, self.rest = dialect, rest
        super().__init__(self._frames(first), headers=headers, media_type=dialect.media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.rest):
            await self.stream_response(send)

    async def _frames(self, first: Json) -> AsyncIterator[bytes]:
        yield self.dialect.frame(first)
        try:
            async for piece in self.rest:
                yield self.dialect.frame(piece)
            yield self.dialect.stream_end
        except Refusal as refusal:
            yield self.dialect.frame(error_body(self.dialect.path, refusal.status, str(refusal)))


def _headers(exchange: Exchange) -> dict[str, str]:
    return {
        "x-strop-response-id": exchange.id,
        "x-strop-versions": json.dumps(exchange.turn.versions),
        "x-strop-sharpening": exchange.mark,
    }


async def _parsed(request: Request, shape: type[Body]) -> Body:
    """Whatever its content type says, as `curl -d` and Ollama's examples give none."""
    try:
        return shape.model_validate_json(await request.body())
    except ValidationError as error:
        deepest = max(error.errors(), key=lambda found: len(found["loc"]))
        where = ".".join(str(part) for part in deepest["loc"] if "[" not in str(part))
        raise Refusal(
            400, f"{where or 'The body'}: {deepest['msg'].removeprefix('Value error, ')}."
        ) from error


async def _scores(
    service: Service, prompt: str | list[Message], outputs: list[str], as_set: bool
) -> tuple[int, "Scores"]:
    lineup = service.lineup
    if (reward := lineup.get(REWARD.name, lineup.champions)) is None:
        raise Refusal(409, "No reward model is in use. Train one with `strop run`, and approve it.")
    text = Prompt.of(prompt).text
    return reward.number, await service.scorer.score(reward, text, outputs, as_set)


def _figures(scores: "Scores", i: int) -> Json:
    return {"score": float(scores.values[i]), "uncertainty": float(scores.uncertainty[i])}
