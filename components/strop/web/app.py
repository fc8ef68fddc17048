"""The server: the endpoint and the review pages, behind one guard."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from strop.errors import InputError, StropError
from strop.llm import Refusal
from strop.settings.serve import ServeSettings
from strop.store import Store
from strop.web.access import FOR_APPLICATIONS, Guard, refused
from strop.web.endpoint import proxy, routes
from strop.web.metrics import Metrics
from strop.web.pages import routes as pages
from strop.web.pages.second_answers import SecondAnswers
from strop.web.pages.visit import explained
from strop.web.service import open_service

SHUTDOWN_SECONDS = 10


def create_app(store: Store) -> FastAPI:
    metrics = Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with open_service(store, metrics) as service:
            with closing(SecondAnswers()) as second_answers:
                yield {"service": service, "second_answers": second_answers}

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    for router in (routes.router, proxy.router, *pages.ROUTERS):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("strop.web", "static")]))
    app.add_middleware(Guard, store=store, metrics=metrics)
    for kind in (Refusal, StropError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


def create_server(store: Store) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(store),
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        # Longer than clients keep an idle connection, so that none is closed under a request on its way.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def listen(settings: ServeSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {str(error.strerror).partition(' (')[0]}. "
            "If `strop up` is running, it already serves there; otherwise choose another with --port."
        ) from error
    # Connections inherit this. Without it a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _explain(request: Request, error: Exception) -> Response:
    status, message = _cause(request, error)
    if request.scope["path"].startswith(FOR_APPLICATIONS):
        return refused(request, status, message)
    return await asyncio.to_thread(explained, request, status, message)


def _cause(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, f"strop has no route {request.method} {request.url.path}."
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return 400, f"{first['loc'][-1]}: {first['msg']}."
    return 400 if isinstance(error, InputError) else 503, str(error)
