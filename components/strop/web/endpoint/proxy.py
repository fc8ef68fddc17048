"""Routes of the LLM's server that an application calls on the same base URL, and that strop only passes on."""

from fastapi import APIRouter, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from strop.web.endpoint.upstream import Upstream
from strop.web.service import Running

# Named one by one, so that the token cannot pull, create or delete a model.
ROUTES = {
    "GET": ("/api/ps", "/api/version"),
    "POST": (
        "/v1/embeddings",
        "/v1/completions",
        "/api/embed",
        "/api/embeddings",
        "/api/generate",
        "/api/show",
    ),
}
router = APIRouter()


class _PassedOn(Response):
    def __init__(self, upstream: Upstream, path: str, sent: bytes | None) -> None:
        super().__init__()
        self.upstream, self.path, self.sent = upstream, path, sent

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.upstream.passed_on(self.path, self.sent) as reply:
            await StreamingResponse(reply.content.iter_any(), media_type=reply.content_type).stream_response(
                send
            )


async def pass_on(request: Request, service: Running) -> Response:
    sent = await request.body() if request.method == "POST" else None
    return _PassedOn(service.upstream, request.scope["path"], sent)


for method, paths in ROUTES.items():
    for path in paths:
        router.add_api_route(path, pass_on, methods=[method])
