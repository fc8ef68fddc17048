"""Shard functions that Dask's worker processes can import."""

import os
import signal

from strop.errors import InputError


def squared_by_postgres(store, number):
    if number < 0:
        raise InputError(f"{number} is negative.")
    return store.query("select %s * %s as square", [number, number])[0]["square"], os.getpid()


def killing_its_worker_once(store, number):
    marker = store.settings.folder("shards") / "killed"
    if number == 5 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return squared_by_postgres(store, number)
