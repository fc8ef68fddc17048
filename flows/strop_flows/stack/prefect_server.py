"""strop's own Prefect server: on loopback, behind a password, with its state in the home."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import platformdirs

from strop.settings import Settings
from strop_flows.stack import addresses, processes, serving

# Prefect rounds it down to a whole number, and would spin on a zero.
FLUSH_SECONDS = 1


def start(settings: Settings) -> None:
    processes.start(settings, "prefect", lambda: _launch(settings))


def _launch(settings: Settings) -> processes.Launch:
    listener = addresses.listen(settings, "prefect", settings.stack.prefect_port)
    url, home = addresses.url(settings, "prefect"), settings.folder("prefect")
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
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(_cache() / "prefect-ui"),
    }
    return processes.Launch(__name__, environment=environment, listener=listener, folder=home)


def serve() -> None:
    with serving.loading():
        from prefect.server.api.server import create_app

        _create_database()
        app = create_app()
    # Prefect drops the task records that it has received but not yet queued for writing.
    serving.serve(app, linger=FLUSH_SECONDS)


def _create_database() -> None:
    """Prefect's migrations take longer than the rest of a start, so their result is kept for new homes."""
    import prefect
    from prefect.server.database import provide_database_interface

    database = Path("prefect.db")
    blank = _cache() / f"prefect-{prefect.__version__}.db"
    if database.exists():
        return
    if blank.exists():
        Path(shutil.copy(blank, "new.db")).rename(database)
        return

    async def migrate() -> None:
        interface = provide_database_interface()
        await interface.create_db()
        await (await interface.engine()).dispose()

    asyncio.run(migrate())
    fresh = blank.with_suffix(f".{os.getpid()}")
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(fresh)) as copy:
        source.backup(copy)
    fresh.rename(blank)


def _cache() -> Path:
    return platformdirs.user_cache_path("strop", ensure_exists=True)


if __name__ == "__main__":
    serve()
