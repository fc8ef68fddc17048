"""The user's Python function, called in worker processes that stay up between answers."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from strop.errors import InputError
from strop.scoring.judge import NoVerdict
from strop.settings.scorer import ScorerSettings

LOADING_SECONDS = 120


class Function:
    """`place` is a Python file or a module's name."""

    def __init__(self, place: str, name: str, settings: ScorerSettings) -> None:
        self.place, self.name, self.seconds = place, name, settings.timeout
        self.slots = threading.Semaphore(settings.parallel)
        self.idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        worker = self._start()
        self.files = worker.files
        self.idle.put(worker)

    def __call__(self, asked: dict[str, Any]) -> Any:
        with self.slots:
            try:
                worker = self.idle.get_nowait()
            except queue.Empty:
                worker = self._start()
            try:
                return worker.ask(asked, self.seconds)
            finally:
                if worker.stop.alive:
                    self.idle.put(worker)

    def _start(self) -> "_Worker":
        try:
            return _Worker(self.place, self.name)
        except NoVerdict as error:
            raise InputError(
                f"Cannot load the scorer {self.place}:{self.name}: {error}. "
                "It should be a function that takes `messages` and `output`."
            ) from error


class _Worker:
    def __init__(self, place: str, name: str) -> None:
        self.channel, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-B", "-m", "strop.scoring.worker", str(theirs.fileno()), place, name],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=2,  # What it prints must not land in --json's output.
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, end, process)
        self.files = [Path(file) for file in self.ask(None, LOADING_SECONDS)]

    def ask(self, asked: dict[str, Any] | None, seconds: float) -> Any:
        try:
            if asked:
                self.channel.send_bytes(json.dumps(asked).encode())
            if not self.channel.poll(seconds):
                self.stop()
                raise overdue(seconds)
            reply = json.loads(self.channel.recv_bytes())
        except (EOFError, OSError) as error:
            self.stop()
            raise NoVerdict("its process ended") from error
        if "error" in reply:
            raise NoVerdict(f"it raised {reply['error'][:500]}")
        return reply["result"]


def overdue(seconds: float) -> NoVerdict:
    return NoVerdict(f"it took over {seconds:g} s, which is scorer.timeout")


def end(process: subprocess.Popen[bytes]) -> None:
    """End a process that leads its own group, and all that it started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
