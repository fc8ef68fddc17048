"""The real commands and flow, with a SIGKILL that goes off during one stage."""

import gc
import os
import pkgutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, Literal

import psutil
from prefect import flow

from strop.settings import Settings, load_settings
from strop_flows import cli
from strop_flows.reward import reward_flow
from strop_flows.stack import processes

Target = Literal["run", "postgres", "worker"]
# Each stage, and the function that it is, where its caller looks it up.
STAGES = {
    "import": "strop.conversations.saving:_Batch.write",
    "extract": "strop_flows.reward:extract",
    "validate": "strop_flows.reward:validate",
    "features": "strop.reward.train.stages:cache_features",
    "snapshot": "strop_flows.reward:take_snapshot",
    "train": "strop.reward.train.stages:fit",
    "register": "strop.release.registry:register",
    "gate": "strop.release.ledger:record",
    "promote": "strop.release.ledger:approve",
    "alias": "mlflow:MlflowClient.set_registered_model_alias",
}


@dataclass(frozen=True)
class Kill:
    target: Target
    stage: str
    delay: float
    """Seconds into the stage. If the stage is over sooner, the kill comes at its end."""


def commands(folder: Path, goal: str, kill: Kill | None, timed: bool = False) -> None:
    """`strop import`, then `strop run`. Files in the folder tell what was acknowledged, killed and timed."""
    # A collection would touch, and so copy, all that this process shares with the one it was forked from.
    gc.freeze()
    sys.stdout = sys.stderr = (folder / f"output-{os.getpid()}.txt").open("w", buffering=1)
    for stage in STAGES if timed else []:
        _wrap(stage, _timer(folder / f"{stage}.seconds"))
    if kill:
        _arm(folder, kill)
    if code := cli.main(["import", str(folder / "pairs.jsonl"), "--goal", goal]):
        sys.exit(code)
    (folder / "imported").touch()
    sys.exit(cli.main(["run", "--goal", goal]))


@flow(name="killed")
def worker_flow(folder: Path, goal: str, kill: Kill) -> None:
    _arm(folder, kill)
    cli.main(["import", str(folder / "pairs.jsonl"), "--goal", goal])
    (folder / "imported").touch()
    reward_flow(goal)


def _arm(folder: Path, kill: Kill) -> None:
    once = threading.Lock()

    def fire() -> None:
        with once:
            if not (folder / "killed").exists():
                (folder / "killed").touch()
                for process in victims:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    def around(call: Callable[[], Any]) -> Any:
        if not (folder / "killed").exists():
            victims[:] = _victims(load_settings(), kill.target)
            threading.Timer(kill.delay, fire).start()
        try:
            return call()
        finally:
            fire()

    victims: list[psutil.Process] = []
    _wrap(kill.stage, around)


def _victims(settings: Settings, target: Target) -> list[psutil.Process]:
    if target == "postgres":
        server = psutil.Process(int((settings.home / "postgres/data/postmaster.pid").read_text().split()[0]))
        return [server, *server.children()]
    return [*(processes.find(settings, "worker") if target == "worker" else []), psutil.Process()]


def _timer(record: Path) -> Callable[[Callable[[], Any]], Any]:
    def around(call: Callable[[], Any]) -> Any:
        started = time.monotonic()
        result = call()
        record.write_text(str(time.monotonic() - started))
        return result

    return around


def _wrap(stage: str, around: Callable[[Callable[[], Any]], Any]) -> None:
    module, _, path = STAGES[stage].partition(":")
    owner, _, name = path.rpartition(".")
    holder = pkgutil.resolve_name(f"{module}:{owner}")
    function = getattr(holder, name)

    @wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return around(lambda: function(*arguments, **options))

    setattr(holder, name, wrapped)
