"""Live traffic goes first: background requests, in any process of this user, give way to it.

A live request holds a shared lock on a file named after the LLM's server. So it needs no database,
and a process that dies lets go.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from strop.settings.chat import ChatSettings
from strop.store import key


@contextmanager
def live(settings: ChatSettings) -> Iterator[None]:
    """Hold this while someone waits on the LLM. It does not block, so async code may use it."""
    path = _lock_file(settings)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def is_live(settings: ChatSettings) -> bool:
    path = _lock_file(settings)
    if not path.exists():
        return False
    with path.with_suffix(".turn").open("a") as turn, path.open("a") as file:
        # Those who look take turns, or they would mistake each other for live traffic.
        fcntl.flock(turn, fcntl.LOCK_EX)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock_file(settings: ChatSettings) -> Path:
    server = urlsplit(settings.address).netloc.replace("localhost", "127.0.0.1")
    return platformdirs.user_cache_path("strop") / "live" / f"{abs(key(server)):x}.lock"
