"""Python calls, and requests to a running endpoint."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

import strop
from benchmarks.timing.clock import STROP, Row, call, toys
from strop.settings import Settings, load_settings
from strop.web.credentials import password
from tests.ports import spare_port
from tests.reward.toy import toy_example


def python() -> Iterator[Row]:
    champion = strop.load()
    for count in (1, 100):
        prompts, outputs, _ = zip(*toys(2 * 10**6, count), strict=True)
        yield call("champion.score", f"{count} outputs", partial(champion.score, prompts, outputs))
        yield call("champion.rank", f"{count} outputs", partial(champion.rank, prompts[0], outputs))
    asks = (prompt for prompt, *_ in toys(3 * 10**6, 10))
    yield call("champion.sharpen", "1 prompt", lambda: champion.sharpen(next(asks)))


@contextmanager
def serving(environment: Mapping[str, str], settings: Settings) -> Iterator[Callable[..., Any]]:
    """`strop serve` in a process of its own, and a function that asks it for a path."""
    port = spare_port()
    url, session = f"http://127.0.0.1:{port}", requests.Session()
    session.headers["Authorization"] = f"Bearer {password(settings)}"

    def ask(path: str, body: Any = None, form: Any = None) -> Any:
        response = session.request("POST" if body or form else "GET", url + path, json=body, data=form)
        response.raise_for_status()
        return response

    with subprocess.Popen(
        [*STROP, "serve", "--port", str(port)], stderr=subprocess.DEVNULL, env=environment
    ) as server:
        try:
            Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.3))(ask, "/health")
            yield ask
        finally:
            server.terminate()


def endpoints() -> Iterator[Row]:
    with serving(os.environ, load_settings()) as ask:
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
        for path in ("/v1/models", "/metrics"):
            yield call(path, "5,000 pairs stored", partial(ask, path))
