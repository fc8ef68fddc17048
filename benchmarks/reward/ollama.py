"""A real Ollama on loopback that serves mxbai, as the reference recipe uses it."""

import hashlib
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

from benchmarks.workspace import CACHE
from strop.llm.weights import checkpoint
from strop.store.programs import installed

MXBAI = "mixedbread-ai/mxbai-embed-large-v1"


@contextmanager
def serving_mxbai() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        host = f"127.0.0.1:{spare.getsockname()[1]}"
    home = CACHE / "ollama"
    home.mkdir(exist_ok=True)
    environment = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(home)}
    program = installed("ollama", "ollama * cpu*") / "ollama"
    with subprocess.Popen(
        [program, "serve"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as server:
        try:
            url = f"http://{host}"
            tags = Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.3))(requests.get, f"{url}/api/tags")
            if not tags.json()["models"]:
                _create(url)
            yield url
        finally:
            server.terminate()


def _create(url: str) -> None:
    """Through the API, because `ollama create` loses the path of 1_Pooling/config.json."""
    folder, files = checkpoint(MXBAI).folder, {}
    for path in [*folder.glob("*.*"), folder / "1_Pooling" / "config.json"]:
        content = path.read_bytes()
        digest = files[str(path.relative_to(folder))] = f"sha256:{hashlib.sha256(content).hexdigest()}"
        requests.post(f"{url}/api/blobs/{digest}", content).raise_for_status()
    requests.post(
        f"{url}/api/create", json={"model": "mxbai", "files": files, "stream": False}
    ).raise_for_status()
