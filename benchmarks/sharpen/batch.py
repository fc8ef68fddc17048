"""How busy a batch keeps a stand-in server with fixed latency, and what a kill makes it ask again."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.workspace import cached_store
from strop_flows.cli.terminal import console
from tests.scripted_llm import Call, Say, ScriptedLLM

PROMPTS, LATENCY, CONCURRENCY = 100, 0.5, 8
CALLS = PROMPTS * 5  # four samples and one critique


def run() -> dict[str, Any]:
    started: list[float] = []

    def script(call: Call) -> Say:
        started.append(time.monotonic())
        return Say(f"Answer {call.seed}.", seconds=LATENCY)

    server = ScriptedLLM(script)
    with cached_store("sharpen-batch") as store, tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "STROP_HOME": str(store.settings.home),
            "STROP_CHAT": json.dumps({"url": server.url, "model": server.model, "concurrency": CONCURRENCY}),
        }

        def batch(name: str) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", "strop_flows.cli", "sharpen", "--file", f"{folder}/{name}.jsonl"]
            return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)

        for name in ("whole", "killed"):
            rows = (json.dumps({"prompt": f"Task {uuid.uuid4()}"}) for _ in range(PROMPTS))
            Path(folder, f"{name}.jsonl").write_text("\n".join(rows))
        assert batch("whole").wait() == 0 and len(started) == CALLS
        busy = CALLS * LATENCY / CONCURRENCY / (started[-1] + LATENCY - started[0])

        server.calls.clear()
        victim = batch("killed")
        while len(server.calls) < CALLS // 2 and victim.poll() is None:
            time.sleep(0.01)
        time.sleep(LATENCY / 2)
        victim.kill()
        victim.wait()
        time.sleep(LATENCY)
        assert batch("killed").wait() == 0
    server.close()
    answered = Counter((call.text, call.seed) for call in server.calls if not call.hung_up)
    results = {
        "busy": busy,
        "most at once": server.most_active,
        "finished calls repeated": answered.total() - len(answered),
        "calls under way at the kill": sum(call.hung_up for call in server.calls),
    }
    console.print(f"{PROMPTS} prompts, {CALLS} calls of {LATENCY} s, limit {CONCURRENCY}: {results}")
    return results
