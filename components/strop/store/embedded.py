"""A private Postgres server in the home, reached only through a socket that only this user can open."""

import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

import psycopg
from filelock import FileLock

from strop.errors import ServiceError
from strop.settings import Settings
from strop.store.keys import key
from strop.store.programs import installed

# A data folder opens only under the major version that made it.
MAJOR = 18
OPTIONS = "-c listen_addresses= -c shared_buffers=256MB -c max_wal_size=2GB"


def programs() -> Path:
    """The folder that holds postgres, pg_dump and the rest."""
    return installed(f"postgres-{MAJOR}", f"postgresql {MAJOR}.*", "pgvector >=0.8")


def start(settings: Settings) -> str:
    """Start the server unless it is running, and return its URL."""
    sockets = _sockets(settings)
    url = f"postgresql://strop@/postgres?host={sockets}&port=5432"
    if _answers(url):
        return url
    folder = settings.folder("postgres")
    data, log = folder / "data", folder / "server.log"
    with FileLock(folder / "start.lock"):
        if not data.exists():
            _initialise(data)
        # After a crash the old server's children take a moment to go, and recovery takes another.
        deadline = time.monotonic() + 60
        while not _answers(url):
            if time.monotonic() > deadline:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise ServiceError(f"The private Postgres server did not start: {last} (see {log}).")
            options = f"{OPTIONS} -p 5432 -k {sockets}"
            if _run("pg_ctl", "start", "-D", data, "-l", log, "-o", options).returncode:
                time.sleep(0.5)
    return url


def stop(settings: Settings) -> bool:
    """Stop the server, and say whether it was running."""
    data = settings.home / "postgres" / "data"
    running = (data / "postmaster.pid").exists() and not _run("pg_ctl", "stop", "-D", data).returncode
    shutil.rmtree(_sockets(settings))
    return running


def _sockets(settings: Settings) -> Path:
    """A socket's path may have about 107 bytes, so it cannot live in a home of any depth."""
    folder = Path(f"/tmp/strop-{os.geteuid()}-{key(settings.home) % 16**12:012x}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077 or not stat.S_ISDIR(found.st_mode):
        raise ServiceError(f"{folder} is not a private folder of this user. Remove it and try again.")
    return folder


def _answers(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True


def _initialise(data: Path) -> None:
    fresh = data.with_name(f"new-{os.getpid()}")
    options = [
        "--username=strop",
        "--auth-local=trust",
        "--auth-host=reject",
        "--encoding=UTF8",
        "--locale=C",
    ]
    result = _run("initdb", "-D", fresh, *options)
    if result.returncode:
        shutil.rmtree(fresh, ignore_errors=True)
        remedy = (
            "Postgres refuses root, so as root strop needs user namespaces, which containers may forbid. "
            "Run strop as an ordinary user, or set STROP_DATABASE_URL."
            if os.geteuid() == 0
            else "Set STROP_DATABASE_URL to use a server of your own."
        )
        raise ServiceError(f"Could not create the private database: {result.stderr.strip()} {remedy}")
    fresh.rename(data)


def _run(program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    unprivileged = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    command = [*unprivileged, programs() / program, *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/")
