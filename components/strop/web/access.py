"""What every request passes first: who sent it, from where, how large it is, and whether there is room."""

import asyncio
import base64
import secrets
import time
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strop.llm import Refusal, error_body
from strop.settings import Settings
from strop.settings.serve import LOOPBACK
from strop.web.credentials import access_token, password
from strop.web.metrics import Metrics
from strop.web.pages.rendering import error_page

API = ("/v1/", "/api/")
FOR_APPLICATIONS = (*API, "/metrics")
PUBLIC = ("/health", "/static/")
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
CLIENT_LEFT = 499


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self.app, self.limits, self.metrics = app, settings.serve, metrics
        self.token = access_token(settings).encode() if settings.serve.require_token else None
        self.password = password(settings).encode()
        self.active = 0
        metrics.active.set_function(lambda: self.active)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, started, status = Request(scope, receive), time.perf_counter(), CLIENT_LEFT

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        queued = scope["path"].startswith(API)
        self.active += queued
        try:
            self._admit(request, queued)
            await _while_connected(self.app, scope, await self._body(request), receive, send_marked)
        except Refusal as refusal:
            await refused(request, refusal.status, str(refusal))(scope, receive, send_marked)
        except ClientDisconnect:
            pass
        except Exception:
            status = 500
            raise
        finally:
            self.active -= queued
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.perf_counter() - started)

    def _admit(self, request: Request, queued: bool) -> None:
        request.state.person, secret = _credentials(request)
        if request.method not in ("GET", "HEAD") and _cross_site(request):
            raise Refusal(403, "A page on another site may not post here.")
        # With no token, a web page could get in by pointing its own name at 127.0.0.1.
        if self.token is None and request.url.hostname not in LOOPBACK:
            raise Refusal(403, "Without a token, strop answers only to localhost.")
        # Ollama's clients ask whether the server is up, and send no key with that.
        public = request.scope["path"].startswith(PUBLIC) or (request.method, request.scope["path"]) == (
            "HEAD",
            "/",
        )
        if not (public or secrets.compare_digest(secret, self.password)):
            self._admit_application(request, secret)
        if queued and self.active > self.limits.max_requests:
            raise Refusal(429, f"{self.limits.max_requests} requests are under way (serve.max_requests).")

    def _admit_application(self, request: Request, secret: bytes) -> None:
        if not request.scope["path"].startswith(FOR_APPLICATIONS):
            raise Refusal(
                401, "Sign in with your own name, and the password that `strop serve --password` prints."
            )
        if self.token is not None and not secrets.compare_digest(secret, self.token):
            raise Refusal(401, "The API key is missing or wrong. `strop serve --token` prints it.")

    async def _body(self, request: Request) -> bytes:
        limit = self.limits.max_body_bytes
        body = bytearray()
        if int(request.headers.get("content-length", 0)) <= limit:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    break
            else:
                return bytes(body)
        raise Refusal(413, f"The request is over {limit:,} bytes (serve.max_body_bytes).")


def refused(request: Request, status: int, message: str) -> Response:
    """JSON for an application, and a page for a person."""
    path = request.scope["path"]
    if path.startswith(API):
        headers = {"retry-after": "1"} if status in (429, 503) else None
        return JSONResponse(error_body(path, status, message), status, headers)
    page = error_page(status, message)
    if status == 401:
        # Unlike a cookie, this sign-in is never sent to another port of the same host.
        page.headers["www-authenticate"] = 'Basic realm="strop", charset="UTF-8"'
    return page


async def _while_connected(app: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
    """Run the app, and cancel it if the client leaves first."""
    inbox: asyncio.Queue[Message] = asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": body})
    handling = asyncio.ensure_future(app(scope, inbox.get, send))
    leaving = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([handling, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        handling.cancel()
    with suppress(asyncio.CancelledError):
        await handling


def _credentials(request: Request) -> tuple[str, bytes]:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, secret = base64.b64decode(value).partition(b":")
            if name.decode().isprintable():
                return name.decode().strip()[:100], secret
    return "", (value if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).encode()


def _cross_site(request: Request) -> bool:
    """Browsers say where a request comes from. Other clients send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
