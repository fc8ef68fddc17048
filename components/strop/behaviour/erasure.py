"""Take the cases that were drafted from deleted conversations out of past benchmark runs."""

import json
import tempfile
from pathlib import Path

from strop.conversations import Erased
from strop.llm import redact
from strop.release import tracking
from strop.store import Connection, Store, key

FAILURES = "failures.json"


def unquote_benchmarks(store: Store, connection: Connection, erased: Erased) -> int:
    """From their results, and from their examples of failure in MLflow. Returns how many runs it changed."""
    if not connection.execute("select from benchmarks limit 1").rowcount:
        return 0
    keys = {key(form) for text in (*erased.asked, *erased.prompts) for form in (text, redact(text).strip())}
    runs = connection.execute(
        """with gone as (delete from benchmark_results where prompt_key = any(%b::int8[]) returning benchmark_id)
           select run_id from benchmarks where id in (select benchmark_id from gone)""",
        [list(keys)],
    ).fetchall()
    for run_id in (row["run_id"] for row in runs):
        with tracking.failures(), tempfile.TemporaryDirectory() as folder:
            client = tracking.connect(store)
            if tracking.found(client.get_run, run_id) and client.list_artifacts(run_id):
                path = Path(client.download_artifacts(run_id, FAILURES, folder))
                examples = json.loads(path.read_bytes())
                kept = {
                    name: [e for e in own if key(e["prompt"]) not in keys] for name, own in examples.items()
                }
                path.write_text(json.dumps(kept, indent=2), encoding="utf-8")
                client.log_artifact(run_id, path)
    return len(runs)
