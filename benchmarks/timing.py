"""Time each command, Python call and endpoint on small and large made-up inputs: `make bench`."""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

import strop
from benchmarks.workspace import write_results
from strop.pairs.extraction import extract
from strop.pairs.validation import validate
from strop.settings import load_settings
from strop.store import open_store
from strop.web.credentials import password
from strop_flows.cli.terminal import print_table
from tests.reward.toy import toy_example
from tests.scripted_llm import ScriptedLLM

STROP = [sys.executable, "-m", "strop_flows.cli"]
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURED = "import os, sys; _, code, used = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0); print(code, used[2])"
Row = tuple[str, str, float, int | None]
"""What was timed, on what input, its seconds, and its peak megabytes."""


def command(size: str, *arguments: object) -> Row:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *STROP, *map(str, arguments)], capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    code, kilobytes = map(int, done.stdout.split()[-2:])
    if code:
        raise SystemExit(f"strop {arguments} failed: {done.stderr}")
    return f"strop {arguments[0]}", size, seconds, kilobytes // 1024


def call(name: str, size: str, work: Callable[[], Any], repeats: int = 5) -> Row:
    """The median, after one call to warm up unless there is only one."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return name, size, median(times[-repeats:]), None


def written(name: str, rows: Iterator[dict[str, Any]]) -> str:
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def stored_outputs(count: int) -> Iterator[Row]:
    """Four rated outputs of about 300 characters for each prompt."""
    rng, goal, size = random.Random(count), f"outputs {count}", f"{count:,} outputs"
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
    rows = (
        {
            "prompt": f"Task {n // 4} of {count}",
            "output": " ".join(rng.choices(words, k=45)),
            "score": rng.randint(1, 5),
        }
        for n in range(count)
    )
    yield command(size, "import", written("rated.jsonl", rows), "--goal", goal)
    with open_store(load_settings(goal)) as store:
        found: list[Any] = []
        yield call("extraction", size, lambda: found.append(extract(store)), 1)
        validate(found[0].head(), store.settings.validation)
        yield call("validation", size, lambda: validate(found[0], store.settings.validation).problem, 1)


def reward_commands() -> Iterator[Row]:
    for proposal, (goal, count) in enumerate({"small": 200, "default": 5000}.items(), 1):
        size, scope = f"{count:,} pairs", ("--goal", goal)
        pairs = written(
            "pairs.jsonl", ({"prompt": p, "chosen": a, "rejected": b} for p, a, b in _toys(0, count))
        )
        yield command(size, "import", pairs, *scope)
        yield command(size, "run", *scope)
        yield command("", "approve", proposal)
        new = written(
            "new.jsonl", ({"prompt": p, "chosen": a, "rejected": b} for p, a, b in _toys(10**6, count))
        )
        yield command(size, "evaluate", new, *scope)
        rows = written("rows.jsonl", ({"prompt": p, "output": a} for p, a, _ in _toys(10**6, count)))
        yield command(f"{count:,} cached rows", "score", rows, *scope)
        yield command(size, "export", f"export-{goal}", *scope)
    yield command("", "rollback", "--goal", "small")


def other_commands() -> Iterator[Row]:
    for arguments in (["--help"], ["status"], ["history"], ["bench", "--list"], ["monitor"], ["doctor"]):
        yield command("", *arguments)
    yield command("1 prompt", "sharpen", "How do I clean a kettle?")
    yield command(
        "100 prompts", "sharpen", "--file", written("asks.jsonl", ({"prompt": p} for p, *_ in _toys(0, 100)))
    )
    for count in (20, 2000):
        chats = (
            {
                "messages": [
                    {"role": role, "content": text}
                    for role, text in zip(("user", "assistant", "user"), turns, strict=True)
                ]
            }
            for turns in ((p, bad, "No, that is wrong.") for p, _, bad in _toys(count, count))
        )
        yield command(f"{count:,} transcripts", "mine", written(f"chats{count}.jsonl", chats))
    yield command("", "forget", toy_example(0)[0])
    yield command("", "backup", "backup.tar")


def python_calls() -> Iterator[Row]:
    champion = strop.load()
    for count in (1, 100):
        prompts, outputs, _ = zip(*_toys(2 * 10**6, count), strict=True)
        yield call("champion.score", f"{count} outputs", partial(champion.score, prompts, outputs))
        yield call("champion.rank", f"{count} outputs", partial(champion.rank, prompts[0], outputs))
    asks = (prompt for prompt, *_ in _toys(3 * 10**6, 10))
    yield call("champion.sharpen", "1 prompt", lambda: champion.sharpen(next(asks)))


def endpoints() -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, session = f"http://127.0.0.1:{port}", requests.Session()
    session.headers["Authorization"] = f"Bearer {password(load_settings())}"

    def ask(path: str, body: Any = None) -> Any:
        response = session.request("POST" if body else "GET", url + path, json=body)
        response.raise_for_status()
        return response

    with subprocess.Popen([*STROP, "serve", "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.3))(ask, "/health")
            prompt, good, bad = toy_example(0)
            for size, copies in {"short": 1, "20 times as long": 20}.items():
                chat = {
                    "model": "scripted",
                    "stream": False,
                    "messages": [{"role": "user", "content": prompt * copies}],
                }
                feedback = {"response_id": ask("/v1/chat/completions", chat).json()["id"], "thumb": "up"}
                for path, body in {
                    "/v1/chat/completions": chat,
                    "/api/chat": chat,
                    "/v1/score": {"prompt": prompt, "output": good * copies},
                    "/v1/rank": {"prompt": prompt, "outputs": [good * copies, bad * copies]},
                    "/v1/feedback": feedback,
                }.items():
                    yield call(path, size, partial(ask, path, body))
            for path in ("/", "/compare", "/releases", "/v1/models", "/metrics"):
                yield call(path, "5,000 pairs stored", partial(ask, path))
        finally:
            server.terminate()


def _toys(start: int, count: int) -> Iterator[tuple[str, str, str]]:
    return map(toy_example, range(start, start + count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outputs", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument(
        "--only-outputs", action="store_true", help="time import, extraction and validation alone"
    )
    arguments = parser.parse_args()
    parts: list[Callable[[], Iterator[Row]]] = [reward_commands, other_commands, python_calls, endpoints]
    parts = ([] if arguments.only_outputs else parts) + [
        partial(stored_outputs, n) for n in arguments.outputs
    ]
    llm, rows = ScriptedLLM(lambda asked: toy_example(asked.seed or 0)[1]), []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(STROP_HOME=f"{folder}/home", STROP_FEATURES__PRESET="fast")
        os.environ.update(STROP_CHAT__URL=llm.url, STROP_CHAT__MODEL="scripted")
        try:
            rows.append(command("a new home", "status"))
            for row in (row for part in parts for row in part()):
                print(*row, file=sys.stderr)
                rows.append(row)
        finally:
            rows.append(command("", "down"))
            llm.close()
    print_table(
        ["what", "input", "seconds", "peak MB"], [(w, size, f"{s:.3f}", mb) for w, size, s, mb in rows]
    )
    write_results("timing", {"rows": rows})


if __name__ == "__main__":
    main()
