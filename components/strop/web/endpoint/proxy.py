"""Routes of the LLM's server that an application calls on the same base URL, and that strop only passes on."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from urllib.parse import quote

from fastapi import APIRouter, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from strop.llm import Json, Refusal, complaint, piece_in, servers_id
from strop.web.endpoint.upstream import Answered, Asked
from strop.web.service import Running, Service

# Named one by one, so that the token cannot pull, create or delete a model.
ROUTES = {
    "GET": ("/api/ps", "/api/version", "/v1/responses/{id}", "/v1/responses/{id}/input_items"),
    "POST": (
        *("/v1/embeddings", "/v1/completions", "/v1/rerank", "/v1/moderations", "/v1/images/generations"),
        *("/v1/audio/speech", "/v1/audio/transcriptions", "/v1/audio/translations"),
        *("/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1/responses/{id}/cancel"),
        *("/api/embed", "/api/embeddings", "/api/generate", "/api/show"),
    ),
}
router = APIRouter()


class Relayed(Response):
    """Sends a reply on as it comes. Until its first part is there, a failure keeps its HTTP status."""

    def __init__(self, opened: AbstractAsyncContextManager[Answered]) -> None:
        super().__init__()
        self.opened = opened

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.opened as reply:
            first = await anext(reply.parts, b"")
            headers = (
                reply.headers if reply.streamed else [*reply.headers, ("content-length", str(len(first)))]
            )
            raw = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in headers]
            await send({"type": "http.response.start", "status": reply.status, "headers": raw})
            await send({"type": "http.response.body", "body": first, "more_body": True})
            async for part in reply.parts:
                await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body"})


async def asked_in(request: Request) -> Asked:
    segments = request.scope["path"].split("/")
    if {".", ".."} & set(segments):
        raise Refusal(404, f"strop has no route {request.method} {request.url.path}.")
    target = quote("/".join(map(servers_id, segments)), safe="/:@")
    query = request.scope["query_string"].decode("latin-1")
    return Asked(
        request.method, target + (query and f"?{query}"), dict(request.headers), await request.body()
    )


async def pass_on(request: Request, service: Running) -> Response:
    return Relayed(service.upstream.passed_on(await asked_in(request)))


for method, paths in ROUTES.items():
    for path in paths:
        router.add_api_route(path, pass_on, methods=[method])


@router.head("/")
async def alive() -> Response:
    return Response()


@router.get("/v1/models")
async def models(request: Request, service: Running) -> Response:
    if await service.upstream.speaks("/v1/models"):
        return await pass_on(request, service)
    return JSONResponse({"object": "list", "data": [_own_model(service)]})


@router.get("/v1/models/{name:path}")
async def model(request: Request, service: Running) -> Response:
    if await service.upstream.speaks("/v1/models"):
        return await pass_on(request, service)
    return JSONResponse(_own_model(service))


@router.get("/api/tags")
async def tags(request: Request, service: Running) -> Response:
    if await service.upstream.speaks("/api/tags"):
        return await pass_on(request, service)
    listed = [_own_model(service)]
    if await service.upstream.speaks("/v1/models"):
        async with service.upstream.passed_on(replace(await asked_in(request), target="/v1/models")) as reply:
            content = await anext(reply.parts)
        if "data" not in (listing := piece_in(content) or {}):
            raise Refusal(502, complaint(content))
        listed = listing["data"]
    return JSONResponse({"models": [{"name": model["id"], "model": model["id"]} for model in listed]})


def _own_model(service: Service) -> Json:
    return {"id": service.store.settings.chat.model, "object": "model", "created": 0, "owned_by": "strop"}
