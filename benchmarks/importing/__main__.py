"""How long `strop import` takes for each format, and its memory on a gigabyte of logs."""

import argparse
import json
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy

from benchmarks import traffic
from benchmarks.importing.logs import LOGS, Chat, litellm, write
from benchmarks.importing.preferences import PREFERENCES, Pair
from benchmarks.timing.clock import command
from benchmarks.workspace import write_results
from strop.labels import import_sources
from strop.settings import Settings
from strop.store import Store, embedded, open_store
from strop_flows.cli.terminal import print_table

SMALL = 10
DISTINCT = 1000


def chats(salt: str) -> Iterator[Chat]:
    """The shop's conversations, each under its last system prompt. Past the first thousand they come round again."""
    played = []
    for conversation in traffic.conversations(days=1, a_day=DISTINCT, thumbs_a_day=DISTINCT / 20):
        thumbs = {}
        for exchange in traffic.play(conversation, traffic.assistant):
            if exchange.feedback:
                thumbs[len(exchange.request["messages"])] = exchange.feedback["thumb"] == "up"
        said = [*exchange.request["messages"], exchange.message]
        played.append(
            Chat(f"{salt}-{conversation.id}", [m | {"content": m.get("content") or ""} for m in said], thumbs)
        )
        yield played[-1]
    for lap in count():
        yield from (replace(chat, id=f"{chat.id}-{lap}") for chat in played)


def pairs(salt: str) -> Iterator[Pair]:
    for n in count():
        yield Pair(
            n, f"What does {salt} item {n} cost? " * 5, f"It costs {n}. " * 25, f"Ask again, {n}. " * 25
        )


def seconds(work: Callable[[], Any]) -> tuple[float, float]:
    """On the clock, and of this process's own CPU."""
    started, used = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - started, time.process_time() - used


def with_pandas(store: Store, path: Path) -> None:
    """What a user would write instead. It copies the rows, and neither understands them nor finds repeats."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    frame = pd.concat(pd.read_json(file, lines=file.suffix == ".jsonl") for file in files).map(str)
    engine = sqlalchemy.create_engine(store.url.replace("postgresql:", "postgresql+psycopg:", 1))
    frame.to_sql("copied", engine, if_exists="replace", index=False)
    engine.dispose()


def time_family(store: Store, name: str, written: Callable[[Path, int], Path], large: int) -> dict[str, Any]:
    found: dict[str, Any] = {"format": name}
    for size, n in (("small", SMALL), ("large", large)):
        with tempfile.TemporaryDirectory() as folder:
            path = written(Path(folder), n)
            megabytes = sum(file.stat().st_size for file in Path(folder).rglob("*.*")) / 1e6
            own = store.changed(goal=f"{name} {written.func.__name__} {size}")  # type: ignore[attr-defined]
            found[size], cpu = seconds(partial(import_sources, own, [path]))
            if size == "large":
                clock, other = seconds(partial(with_pandas, store, path))
                found |= {"MB": megabytes, "CPU": cpu, "pandas": clock, "pandas CPU": other}
    return found


def log_file(name: str, played: list[Chat], folder: Path, n: int) -> Path:
    rated = [chat for chat in played if chat.thumbs]
    return LOGS[name].write(folder, (rated if "feedback" in name else played)[:n])


def preference_file(name: str, folder: Path, n: int) -> Path:
    return write(folder / "pairs.jsonl", map(PREFERENCES[name], islice(pairs(name), n)))


def time_log(folder: Path, megabytes: int) -> dict[str, Any]:
    """Through the command, for its peak memory."""
    path = folder / "litellm.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for chat in chats(str(megabytes)):
            file.writelines(json.dumps(row) + "\n" for row in litellm(chat))
            if file.tell() >= megabytes * 1e6:
                break
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    _, _, clock, peak = command("", "import", path, "--goal", f"log {megabytes}")
    cpu = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    path.unlink()
    return {"MB": megabytes, "seconds": clock, "CPU": cpu, "peak MB": peak}


def show(rows: list[dict[str, Any]]) -> None:
    if rows:
        print_table(
            list(rows[0]), ([f"{v:.2f}" if isinstance(v, float) else v for v in r.values()] for r in rows)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--conversations", type=int, default=1000, help="in a large log; 0 leaves the formats out"
    )
    parser.add_argument(
        "--megabytes", type=int, nargs="*", default=[1, 100, 1000], help="the sizes of the long log"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["STROP_HOME"] = home
        settings, families = Settings(home=Path(home)), []
        try:
            with open_store(settings) as store:
                if n := given.conversations:
                    played = list(islice(chats("formats"), n))
                    families += [
                        time_family(store, name, partial(log_file, name, played), n) for name in LOGS
                    ]
                    families += [
                        time_family(store, name, partial(preference_file, name), 5 * n)
                        for name in PREFERENCES
                    ]
                show(families)
                logs = []
                for megabytes in given.megabytes:
                    logs.append(time_log(Path(home), megabytes))
                    show(logs[-1:])
        finally:
            embedded.stop(settings)
    write_results("importing", {"formats": families, "logs": logs})


if __name__ == "__main__":
    main()
