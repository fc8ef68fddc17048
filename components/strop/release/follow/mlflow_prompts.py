"""MLflow's prompt registry: each approved text gets a version there, and the alias follows the champion."""

from typing import Any

from strop.release import assets, registry, texts, tracking
from strop.release.registry import ALIAS
from strop.store import Row, Store

LAGGING = f"""{registry.ASSETS} left join prompt_versions p on p.asset_id = assets.id and p.aliased
              where kind = 'text' and p.version is distinct from champion"""


def prompt_name(goal: str, asset: str, namespace: str = tracking.EXPERIMENT) -> str:
    """Prompts and models share one set of names, and the asset's own is its model's."""
    return f"{assets.registered_name(goal, asset, namespace)}.prompt"


def follow_prompts(store: Store) -> None:
    """In every goal. It is apart from the writing of files, so that MLflow being down delays no rollback."""
    registry.for_each(store, LAGGING, move_alias)


def move_alias(store: Store, client: Any, asset: Row) -> None:
    name = prompt_name(asset["goal"], asset["name"], tracking.namespace(store))
    exists = tracking.found(client.get_prompt, name) is not None
    if not exists:
        store.query("delete from prompt_versions where asset_id = %s", [asset["id"]])
    if asset["champion"] is not None:
        if not exists:
            client.create_prompt(name)
        client.set_prompt_alias(name, ALIAS, _published(store, client, name, asset))
    elif exists:
        client.delete_prompt_alias(name, ALIAS)
    sql = "update prompt_versions set aliased = version is not distinct from %s where asset_id = %s"
    store.query(sql, [asset["champion"], asset["id"]])


def _published(store: Store, client: Any, name: str, asset: Row) -> int:
    own = [asset["id"], asset["champion"]]
    known = store.query(
        "select prompt_version from prompt_versions where (asset_id, version) = (%s, %s)", own
    )
    if known and tracking.found(client.get_prompt_version, name, known[0]["prompt_version"]):
        return known[0]["prompt_version"]
    version = assets.version(store, asset["name"], asset["champion"])
    made = client.create_prompt_version(
        name, texts.version_text(store, version), f"Version {version.number}, from run {version.run_id}"
    )
    store.query(
        """insert into prompt_versions values (%s, %s, %s)
           on conflict (asset_id, version) do update set prompt_version = excluded.prompt_version""",
        [*own, int(made.version)],
    )
    return int(made.version)
