"""strop's own Prefect server: on loopback, behind a password, with its state in the home."""

import asyncio
import gc
import os
import socket
import sys

import platformdirs

from strop.settings import Settings
from strop_flows.stack import addresses, processes

FLUSH_SECONDS = 0.4


def start(settings: Settings) -> None:
    processes.start(settings, "prefect", lambda: _launch(settings))


def _launch(settings: Settings) -> processes.Launch:
    listener = addresses.listen(settings, "prefect", settings.stack.prefect_port)
    url, home = addresses.url(settings, "prefect"), settings.folder("prefect")
    pages = platformdirs.user_cache_path("strop", ensure_exists=True) / "prefect-ui"
    # The user's own Prefect settings could point this server at another database.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_API_AUTH_STRING": addresses.sign_in(settings),
        "PREFECT_SERVER_API_AUTH_STRING": addresses.sign_in(settings),
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(FLUSH_SECONDS),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(pages),
    }
    return processes.Launch(__name__, environment=environment, listener=listener, folder=home)


def serve() -> None:
    # Loading makes millions of objects that all stay, so collecting meanwhile only costs time.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Prefect drops the task records that it has received but not yet queued for writing.
            await asyncio.sleep(2 * FLUSH_SECONDS)
            await super().shutdown(sockets)

    app = create_app()
    gc.freeze()
    gc.enable()
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=30, timeout_graceful_shutdown=3)
    Server(config).run([socket.socket(fileno=os.dup(sys.stdin.fileno()))])


if __name__ == "__main__":
    serve()
