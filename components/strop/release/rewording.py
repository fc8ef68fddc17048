"""The one change that a version can undergo: a deletion takes a quotation out of its text."""

import hashlib
from collections.abc import Callable

from psycopg.types.json import Jsonb

from strop.release import registry, tracking
from strop.release.follow.mlflow_prompts import prompt_name
from strop.store import Connection, Row, Store


def reword(store: Store, connection: Connection, name: str, change: Callable[[str], str]) -> int:
    """Change each version of a text asset, in every goal. The ledger keeps the hashes that were approved."""
    rows = connection.execute(
        """select v.*, content, goals.name as goal, t.run_id as restored_run
           from versions v join assets on assets.id = asset_id join goals on goals.id = goal_id
           join files on sha256 = v.files ->> 'text' left join tracked t using (asset_id, version)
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
        connection.execute("delete from prompt_versions where asset_id = %s", [row["asset_id"]])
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
        # MLflow keeps the text of a prompt's deleted version, so the whole prompt goes, to be published again.
        if tracking.found(client.get_prompt, prompt):
            client.delete_prompt(prompt)
