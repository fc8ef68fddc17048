"""Small jobs that a command hands to the running server, which has torch and MLflow loaded already.

They travel as JSON over a Unix socket, whose address and key only this home's owner can read.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, SecretStr, TypeAdapter
from pydantic_core import PydanticSerializationError

import strop.errors
from strop.release import ledger, tracking
from strop.store import Store, key

T = TypeVar("T")

FEW_TEXTS = 32
"""More than this would keep the server's own callers waiting."""
WATCH_SECONDS = 2


def run(store: Store, job: Callable[..., T], *arguments: Any) -> T:
    """`job(store, *arguments)`, by the server if one runs in the same surroundings, and otherwise here.

    The job's annotations say how its arguments and result travel. It must be safe to repeat.
    """
    reply: dict[str, Any] = {}
    with suppress(OSError, EOFError, AuthenticationError, PydanticSerializationError):
        server = json.loads(_record(store).read_text())
        if server["surroundings"] == _surroundings(store):
            asked = {
                "job": f"{job.__module__}:{job.__qualname__}",
                "settings": store.settings.model_dump(),
                "arguments": _adapters(job)[0].dump_json(arguments).decode(),
            }
            with Client(server["address"], authkey=server["key"].encode()) as channel:
                channel.send_bytes(json.dumps(asked, default=_spelled).encode())
                reply = json.loads(channel.recv_bytes())
    if "error" in reply:
        raise getattr(strop.errors, reply["error"])(reply["message"])
    return _adapters(job)[1].validate_json(reply["result"])[0] if reply else job(store, *arguments)


@contextmanager
def taken(store: Store) -> Iterator[None]:
    """Inside, this process does the errands of its home's commands."""
    secret, record = secrets.token_hex(32), _record(store)
    with Listener(family="AF_UNIX", backlog=16, authkey=secret.encode()) as listener:
        fresh = record.with_suffix(".new")
        fresh.write_text(
            json.dumps({"address": listener.address, "key": secret, "surroundings": _surroundings(store)})
        )
        fresh.rename(record)
        threading.Thread(target=_accept, args=(store, listener), daemon=True).start()
        threading.Thread(target=_expect_decision, args=(store,), daemon=True).start()
        yield


def _accept(store: Store, listener: Listener) -> None:
    with suppress(OSError):  # The listener has closed.
        while True:
            with suppress(EOFError, ConnectionError, AuthenticationError):
                threading.Thread(target=_do, args=(store, listener.accept()), daemon=True).start()


def _do(store: Store, channel: Connection) -> None:
    """After a fault it hangs up, so the command meets that fault itself and shows it."""
    with channel:
        asked = json.loads(channel.recv_bytes())
        job = resolve_name(asked["job"])
        arguments, result = _adapters(job)
        try:
            done = job(store.changed(**asked["settings"]), *arguments.validate_json(asked["arguments"]))
            reply = {"result": result.dump_json((done,)).decode()}
        except (strop.errors.InputError, strop.errors.ServiceError) as error:
            kind = "InputError" if isinstance(error, strop.errors.InputError) else "ServiceError"
            reply = {"error": kind, "message": str(error)}
        with suppress(ConnectionError):
            channel.send_bytes(json.dumps(reply).encode())


def _expect_decision(store: Store) -> None:
    """Load MLflow once a proposal waits, so that deciding on it does not wait for that."""
    while not store.pool.closed:
        with suppress(strop.errors.StropError):
            if ledger.pending(store):
                tracking.connect(store)
                return
        time.sleep(WATCH_SECONDS)


def _surroundings(store: Store) -> int:
    """What a job depends on besides its settings, and the settings that would load other models."""
    settings = store.settings
    places = Path.cwd(), __file__, store.url, os.environ.get(tracking.URI_VARIABLE)
    return key(*places, settings.goal, settings.chat.model_dump_json(), settings.scorer.model_dump_json())


def _adapters(job: Callable[..., Any]) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """For its arguments after the store, and for its result, each as a tuple."""
    _, *arguments, result = get_type_hints(job).values()
    config = ConfigDict(ser_json_inf_nan="constants")
    generic: Callable[[Any], Any] = tuple.__class_getitem__
    return TypeAdapter(generic((*arguments,)), config=config), TypeAdapter(generic(result), config=config)


def _spelled(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _record(store: Store) -> Path:
    return store.settings.folder("stack") / "errands.json"
