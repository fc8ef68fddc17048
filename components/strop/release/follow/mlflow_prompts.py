"""MLflow's prompt registry: each approved text gets a version there, and the alias follows the champion."""

from typing import Any

from strop.errors import ServiceError
from strop.release import assets, texts, tracking
from strop.release.registry import ALIAS
from strop.store import Row, Store

LAGGING = """select assets.id, assets.name, goals.name as goal, champion
             from assets join goals on goals.id = goal_id
             left join prompt_versions p on p.asset_id = assets.id and p.aliased
             where kind = 'text' and p.version is distinct from champion"""


def prompt_name(goal: str, asset: str) -> str:
    """Prompts and models share one set of names, and the asset's own is its model's."""
    return f"{assets.registered_name(goal, asset)}.prompt"


def follow_prompts(store: Store) -> None:
    """In every goal. It is apart from the writing of files, so that MLflow being down delays no rollback."""
    if not store.query(LAGGING):
        return
    from mlflow.exceptions import MlflowException

    client = tracking.connect(store)
    with store.exclusive("prompts"):
        for row in store.query(LAGGING):
            name = prompt_name(row["goal"], row["name"])
            try:
                if row["champion"] is None:
                    client.delete_prompt_alias(name, ALIAS)
                else:
                    client.set_prompt_alias(
                        name, ALIAS, _published(store.changed(goal=row["goal"]), client, name, row)
                    )
            except MlflowException as error:
                raise ServiceError(
                    f"MLflow's prompt {name} is behind, and will be updated later: {error.message[:200]}"
                ) from error
            sql = "update prompt_versions set aliased = version is not distinct from %s where asset_id = %s"
            store.query(sql, [row["champion"], row["id"]])


def _published(store: Store, client: Any, name: str, asset: Row) -> int:
    own = [asset["id"], asset["champion"]]
    if known := store.query(
        "select prompt_version from prompt_versions where (asset_id, version) = (%s, %s)", own
    ):
        return known[0]["prompt_version"]
    version = assets.version(store, asset["name"], asset["champion"])
    if client.get_prompt(name) is None:
        client.create_prompt(name)
    made = client.create_prompt_version(
        name, texts.version_text(store, version), f"Version {version.number}, from run {version.run_id}"
    )
    store.query("insert into prompt_versions values (%s, %s, %s)", [*own, int(made.version)])
    return int(made.version)
