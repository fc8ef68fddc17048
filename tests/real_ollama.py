"""A real Ollama on loopback, with models imported from Hugging Face folders."""

import hashlib
import os
import subprocess
from contextlib import contextmanager

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

from strop.llm.local.weights import checkpoint
from strop.store.programs import installed
from tests.ports import spare_port

CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)


@contextmanager
def serving(home, **settings):
    """Yields the server's address. Its models and `ollama.log` are kept in `home`."""
    host = f"127.0.0.1:{spare_port()}"
    environment = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(home)} | settings
    command = [installed("ollama", "ollama * cpu*") / "ollama", "serve"]
    with (
        (home / "ollama.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        try:
            Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.2))(requests.get, f"http://{host}/api/tags")
            yield f"http://{host}"
        finally:
            server.terminate()


def create(url, name, source, **details):
    """Through the API, because `ollama create` loses the path of an embedder's 1_Pooling/config.json."""
    folder, files = checkpoint(source).folder, {}
    for path in [*folder.glob("*.*"), *folder.glob("1_Pooling/config.json")]:
        content = path.read_bytes()
        digest = files[str(path.relative_to(folder))] = f"sha256:{hashlib.sha256(content).hexdigest()}"
        requests.post(f"{url}/api/blobs/{digest}", content).raise_for_status()
    body = {"model": name, "files": files, "stream": False} | details
    requests.post(f"{url}/api/create", json=body).raise_for_status()
