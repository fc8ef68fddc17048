"""MLflow's UI and API in one process. MLflow has no login of its own, so every request is checked here."""

import base64
import hmac
import os
import select
import sys
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from strop.settings import Settings, load_settings
from strop.store import open_store
from strop_flows.stack import addresses, processes, serving


def start(settings: Settings) -> None:
    def launch() -> processes.Launch:
        listener = addresses.listen(settings, "mlflow", settings.stack.mlflow_port)
        return processes.Launch(__name__, listener=listener)

    processes.start(settings, "mlflow", launch)


def create_app() -> ASGIApp:
    from strop.release import tracking

    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false")
    store = open_store(load_settings())
    tracking.experiment_id(store)
    store.close()

    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = tracking.tracking_uri(store)
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = str(store.settings.folder("artifacts"))
    from mlflow.server.asgi import app

    return guarded(app, addresses.sign_in(store.settings))


def guarded(app: Any, sign_in: str) -> ASGIApp:
    expected = b"Basic " + base64.b64encode(sign_in.encode())

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        handler = app
        if scope["type"] != "lifespan" and scope["path"] != "/health":
            headers = Headers(scope=scope)
            if _from_another_page(scope, headers):
                handler = PlainTextResponse("Requests from other pages are refused.", 403)
            elif not hmac.compare_digest(headers.get("authorization", "").encode("latin-1"), expected):
                challenge = {"WWW-Authenticate": 'Basic realm="strop", charset="UTF-8"'}
                handler = PlainTextResponse("Sign in as `strop up` shows.", 401, challenge)
        await handler(scope, receive, send)

    return guard


def _from_another_page(scope: Scope, headers: Headers) -> bool:
    """A browser that has signed in sends the password whichever page asks, even one on another local port."""
    if "origin" in headers:
        return headers["origin"].partition("://")[2] != headers.get("host")
    follows_link = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link


if __name__ == "__main__":
    # MLflow takes a quarter of the stack's memory, and only its visitors need it. The first waits while it loads.
    select.select([sys.stdin], [], [])
    with serving.loading():
        application = create_app()
    processes.ready_path(load_settings(), "mlflow").touch()
    serving.serve(application)
