"""Start and stop detached processes. Each holds a file lock for its life, so no process id goes stale."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock

from strop.errors import ServiceError
from strop.settings import Settings

# A service's children inherit this variable, so they are found even after the service was killed.
MARK = "STARTED_BY_STROP"
MAX_LOG_BYTES = 10_000_000


@dataclass(frozen=True)
class Launch:
    module: str
    arguments: Sequence[str] = ()
    environment: Mapping[str, str] | None = None
    """In place of this process's own."""
    listener: socket.socket | None = None
    """Handed over as standard input. Callers queue on it while the server loads."""
    folder: Path | None = None


def start(settings: Settings, name: str, prepare: Callable[[], Launch]) -> None:
    """Start a service unless it is running. It does not wait for the service to be ready."""
    folder = settings.folder("stack")
    with FileLock(folder / f"{name}.start"), (folder / f"{name}.alive").open("w") as alive:
        if not _locked(alive.fileno()):
            return
        ready_path(settings, name).unlink(missing_ok=True)
        launch, log = prepare(), log_path(settings, name)
        if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        environment = dict(launch.environment or os.environ)
        environment |= {"STROP_HOME": str(settings.home), "STROP_GOAL": settings.goal}
        environment[MARK] = f"{name} {settings.home}"
        with log.open("ab") as output:
            subprocess.Popen(
                [sys.executable, "-P", "-m", launch.module, *launch.arguments],
                stdin=launch.listener.fileno() if launch.listener else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=launch.folder,
                env=environment,
                pass_fds=[alive.fileno()],
                start_new_session=True,
                umask=0o077,
            )
        if launch.listener:
            launch.listener.close()


def running(settings: Settings, name: str) -> bool:
    folder = settings.folder("stack")
    with FileLock(folder / f"{name}.start"), (folder / f"{name}.alive").open("w") as alive:
        return not _locked(alive.fileno())


def wait_until(settings: Settings, name: str, ready: Callable[[], bool], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if not running(settings, name) or time.monotonic() > deadline:
            log = log_path(settings, name)
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ServiceError(f"The {name} service did not start: {last[:300]} (see {log}).")
        time.sleep(0.1)


def find(settings: Settings, name: str) -> list[psutil.Process]:
    """The processes of this home's service, and all that they started."""
    return [
        process
        for process in psutil.process_iter(["environ", "name"])
        if (process.info["environ"] or {}).get(MARK) == f"{name} {settings.home}"
        # Postgres is started by whoever needs it first, and is stopped by its own tool.
        and process.info["name"] != "postgres"
        and process.pid != os.getpid()
    ]


def stop(settings: Settings, name: str, patience: float = 15) -> bool:
    """End a service and its children, and say whether there were any."""
    deadline = time.monotonic() + patience
    asked: set[psutil.Process] = set()
    while found := find(settings, name):
        for process in found:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(found)
        time.sleep(0.1)
    return bool(asked)


def log_path(settings: Settings, name: str) -> Path:
    return settings.folder("logs") / f"{name}.log"


def ready_path(settings: Settings, name: str) -> Path:
    """A service with no port makes this file once it is at work."""
    return settings.folder("stack") / f"{name}.ready"


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
