"""A real llama.cpp server on loopback."""

import subprocess
from contextlib import contextmanager

import requests
from tenacity import Retrying, stop_after_delay, wait_fixed

from strop.store.programs import installed
from tests.ports import spare_port


@contextmanager
def serving(weights, folder):
    """Yields the address of a server of this GGUF file, which answers to the name `small`."""
    programs, small, port = installed("llama.cpp", "llama.cpp * cpu*"), folder / "small.gguf", spare_port()
    # conda-forge's build uses no vector instructions, and 16-bit weights are very slow without them.
    subprocess.run(
        [programs / "llama-quantize", weights, small, "q8_0", "1"], check=True, capture_output=True
    )
    command = [programs / "llama-server", "--model", small, "--alias", "small", "--ctx-size", "512"]
    # One thread, because its threads spin while they wait for each other on a busy machine.
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1", "--offline"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            patiently = Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.2))
            patiently(lambda: requests.get(f"{url}/health").raise_for_status())
            yield url
        finally:
            server.terminate()
