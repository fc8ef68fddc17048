"""What every request passes first: who sent it, from where, how large it is, and whether there is room."""

import asyncio
import base64
import secrets
import time
from contextlib import suppress
from urllib.parse import quote, urlencode

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strop.errors import ServiceError
from strop.llm import Refusal, error_body
from strop.settings.serve import LOOPBACK
from strop.store import Store
from strop.web import sign_ins
from strop.web.credentials import access_token, password
from strop.web.metrics import Metrics
from strop.web.pages.rendering import error_page

API = ("/v1/", "/api/")
FOR_APPLICATIONS = (*API, "/metrics")
PUBLIC = ("/health", "/static/", "/sign-in")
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
SIGNED_OUT = (
    "You are not signed in, so nothing was done. Sign in with your own name, and the password that "
    "`strop serve --password` prints."
)


class Guard:
    def __init__(self, app: ASGIApp, store: Store, metrics: Metrics) -> None:
        settings = store.settings
        self.app, self.store, self.limits, self.metrics = app, store, settings.serve, metrics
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
            await self._admit(request, queued)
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

    async def _admit(self, request: Request, queued: bool) -> None:
        request.state.name, secret = _credentials(request)
        request.state.sign_in = None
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
        request.state.admitted = secrets.compare_digest(secret, self.password)
        if not (public or request.state.admitted):
            if request.scope["path"].startswith(FOR_APPLICATIONS):
                self._admit_application(secret)
            else:
                await self._admit_person(request)
        if queued and self.active > self.limits.max_requests:
            raise Refusal(429, f"{self.limits.max_requests} requests are under way (serve.max_requests).")

    async def _admit_person(self, request: Request) -> None:
        if cookie := request.cookies.get(sign_ins.cookie_name(self.store.settings)):
            try:
                request.state.sign_in = await asyncio.to_thread(sign_ins.signed_in, self.store, cookie)
            except ServiceError as error:
                raise Refusal(503, "Postgres is out of reach. `strop doctor` checks it.") from error
        if request.state.sign_in is None:
            raise Refusal(401, SIGNED_OUT)
        request.state.admitted = True

    def _admit_application(self, secret: bytes) -> None:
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
    browser = "text/html" in request.headers.get("accept", "")
    if status == 401 and browser and request.method == "GET" and not path.startswith(FOR_APPLICATIONS):
        asked = f"{quote(path)}?{request.url.query}".removesuffix("?")
        return RedirectResponse(f"/sign-in?{urlencode({'then': asked})}", 303)
    page = error_page(status, message)
    if status == 401 and not browser:
        # Some HTTP clients send a password only once they are asked for it.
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


def _credentials(request: Request) -> tuple[str | None, bytes]:
    """The name, where the scheme has one, and the secret."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, secret = base64.b64decode(value).partition(b":")
            return name.decode(), secret
    return None, (value if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).encode()


def _cross_site(request: Request) -> bool:
    """Browsers say where a request comes from. Other clients send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
