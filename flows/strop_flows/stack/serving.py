"""Inside a server's process: load quickly, and serve on the socket that the starter opened."""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def loading() -> Iterator[None]:
    """Imports make millions of objects that all stay, so collecting garbage meanwhile only costs time."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def serve(app: Any, linger: float = 0) -> None:
    """Serve until told to stop, and for `linger` seconds more."""
    import uvicorn

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await asyncio.sleep(linger)
            await super().shutdown(sockets)

    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=30, timeout_graceful_shutdown=3)
    Server(config).run([socket.socket(fileno=os.dup(sys.stdin.fileno()))])
