"""The one change that a version can undergo: a deletion takes a quotation out of its text."""

import hashlib
from collections.abc import Callable

from psycopg.types.json import Jsonb

from strop.release import registry, tracking
from strop.release.follow.mlflow_prompts import prompt_name
from strop.store import Connection, Row, Store

# Where MLflow's prompt registry keeps a version's text.
TEXT_TAG = "mlflow.prompt.text"


def reword(store: Store, connection: Connection, name: str, change: Callable[[str], str]) -> int:
    """Change each version of a text asset, in every goal. The ledger keeps the hashes that were approved."""
    rows = connection.execute(
        """select v.*, content, goals.name as goal, t.run_id as restored_run, prompt_version
           from versions v join assets on assets.id = asset_id join goals on goals.id = goal_id
           join files on sha256 = v.files ->> 'text' left join tracked t using (asset_id, version)
           left join prompt_versions using (asset_id, version)
           where assets.name = %s and kind = 'text' order by asset_id, version for no key update of v""",
        [name],
    ).fetchall()
    count = 0
    for row in rows:
        old, original = row["content"].decode(errors="replace"), row["details"].get("original", "")
        if (change(old), change(original)) == (old, original):
            continue
        content, count = change(old).encode(), count + 1
        digest = hashlib.sha256(content).hexdigest()
        details = {"original": change(original), "reworded": row["details"].get("reworded", 0) + 1}
        connection.execute("set local strop.unquoting = on")
        connection.execute("insert into files values (%s, %b) on conflict do nothing", [digest, content])
        connection.execute(
            "update versions set files = files || %s, details = details || %s where (asset_id, version) = (%s, %s)",
            [Jsonb({"text": digest}), Jsonb(details), row["asset_id"], row["version"]],
        )
        connection.execute(
            """delete from files where sha256 = %s
               and not exists (select from versions, jsonb_each_text(versions.files) where value = sha256)""",
            [row["files"]["text"]],
        )
        _in_mlflow(store.changed(goal=row["goal"]), name, row, content)
    return count


def _in_mlflow(store: Store, name: str, row: Row, content: bytes) -> None:
    """Before the deletion commits, so that if MLflow is down it fails, and can be asked for again."""
    with tracking.failures():
        client = tracking.connect(store)
        for run_id in {row["run_id"], row["restored_run"]} - {None}:
            if tracking.found(client.get_run, run_id):
                registry.upload(client, run_id, {"text": content})
        prompt = prompt_name(store.settings.goal, name, tracking.namespace(store))
        if row["prompt_version"] and tracking.found(client.get_prompt_version, prompt, row["prompt_version"]):
            client.set_prompt_version_tag(prompt, row["prompt_version"], TEXT_TAG, content.decode())
