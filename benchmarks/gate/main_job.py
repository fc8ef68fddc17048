"""`strop import` and `strop run` on people's preferences, with default settings, as they are and shuffled."""

import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.gate.figures import repeated
from benchmarks.workspace import cached_store, data
from strop.release import Estimate
from strop.store import Store
from strop_flows.cli.terminal import print_table

FILES = [data(f"preferences/{name}.jsonl") for name in ("oasst", "pandalm", "tulu")]


def shuffled(path: Path, folder: Path) -> Path:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    choices = random.Random(0).sample([row["preferred"] for row in rows], len(rows))
    lines = (
        json.dumps(row | {"preferred": choice}) + "\n" for row, choice in zip(rows, choices, strict=True)
    )
    (folder / path.name).write_text("".join(lines))
    return folder / path.name


def main_job(home: Path, files: list[Path], _: object) -> dict[str, Any]:
    """In a new goal, so that only the features are left from an earlier run."""
    environment = os.environ | {"STROP_HOME": str(home), "STROP_GOAL": secrets.token_hex(4)}
    for arguments in (["import", *files], ["run"]):
        command = [sys.executable, "-m", "strop_flows.cli", *arguments, "--json"]
        said = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(said)["evidence"]


def measure(_: Store, trials: int = 1) -> dict[str, Any]:
    """There is one run of each, whatever `trials` says."""
    with cached_store("gate") as store, tempfile.TemporaryDirectory() as folder:
        sets = {"as labelled": FILES, "shuffled": [shuffled(path, Path(folder)) for path in FILES]}
        results = {
            name: repeated(f"main job {name}", partial(main_job, store.settings.home, files), 1)[0]
            for name, files in sets.items()
        }
    print_table(
        ["labels", "verdict", "accuracy", "longer wins", "n"],
        [
            (
                name,
                found["outcome"],
                Estimate(**found["candidate"]).percent(),
                Estimate(**found["notes"]["metrics"]["longer_wins"]).percent(),
                found["lead"]["n"],
            )
            for name, found in results.items()
        ],
    )
    return results
