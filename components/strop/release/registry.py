"""MLflow's model registry: every version is registered there, and its aliases follow Postgres."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strop.errors import ServiceError
from strop.release import assets, tracking
from strop.release.assets import Asset, Files, Version, add_version, registered_name
from strop.store import Row, Store

ALIAS = "champion"
ASSETS = """select assets.id, assets.name, kind, goals.name as goal, champion
            from assets join goals on goals.id = goal_id"""


def register(
    store: Store,
    asset: Asset,
    files: Files,
    run_id: str,
    details: dict[str, Any] | None = None,
    model_id: str | None = None,
) -> Version:
    """Make a new version. Its files become artifacts of the run, unless they are already a logged model."""
    client = tracking.connect(store)
    source = f"models:/{model_id}" if model_id else upload(client, run_id, files)
    name = model_name(store, asset.name)
    with store.exclusive("registry"):
        # The earlier versions go back first, so that MLflow's numbers stay the ledger's.
        restore(store, client, asset)
        registered = client.create_model_version(name, source, run_id, model_id=model_id)
        version = add_version(store, asset, files, details or {}, run_id, str(registered.version))
    client.update_run(run_id, name=f"{client.get_run(run_id).info.run_name} {version.number}")
    return version


def model_name(store: Store, asset: str) -> str:
    return registered_name(store.settings.goal, asset, tracking.namespace(store))


def places(store: Store, asset: str) -> dict[int, Row]:
    """The `run_id` and `mlflow_version` that each version of an asset has now, oldest first."""
    sql = """select version, coalesce(t.run_id, v.run_id) as run_id,
                    coalesce(t.mlflow_version, v.mlflow_version) as mlflow_version
             from versions v left join tracked t using (asset_id, version)
             where asset_id = %s order by version"""
    return {row["version"]: row for row in store.query(sql, [assets.asset_id(store, asset)])}


def restore(store: Store, client: Any, asset: Asset) -> None:
    """Register again whatever MLflow has lost of an asset. The caller holds the lock `registry`."""
    name, asset_id = model_name(store, asset.name), assets.asset_id(store, asset.name)
    if tracking.found(client.get_registered_model, name) is None:
        client.create_registered_model(name, tags={"kind": asset.kind})
    held = {(found.run_id, str(found.version)) for found in client.search_model_versions(f"name = '{name}'")}
    for number, place in places(store, asset.name).items():
        if (place["run_id"], place["mlflow_version"]) not in held:
            made = _register_again(store, client, name, assets.version(store, asset.name, number), place)
            store.query(
                """with lagging as (update assets set aliased = 0 where id = %(asset)s)
                   insert into tracked values (%(asset)s, %(number)s, %(run)s, %(made)s)
                   on conflict (asset_id, version) do update
                   set run_id = excluded.run_id, mlflow_version = excluded.mlflow_version, status = null""",
                {"asset": asset_id, "number": number, "run": made.run_id, "made": str(made.version)},
            )


def follow_champions(store: Store) -> None:
    """Move each alias that lags its champion, in every goal. It is cheap when none does."""
    for_each(store, f"{ASSETS} where aliased is distinct from champion", _move_alias)


def for_each(store: Store, lagging: str, update: Callable[[Store, Any, Row], None]) -> None:
    """Update MLflow for each asset that a query finds, in its own goal. One that fails holds up no other."""
    if not store.query(lagging):
        return
    from mlflow.exceptions import MlflowException

    with tracking.failures():
        client = tracking.connect(store)
        tracking.experiment_id(store)
    behind = []
    with store.exclusive("registry"):
        for row in store.query(lagging):
            try:
                update(store.changed(goal=row["goal"]), client, row)
            except (MlflowException, ServiceError) as error:
                behind.append(f"{row['name']} (goal {row['goal']}): {str(error)[:200]}")
    if behind:
        raise ServiceError(f"MLflow is behind the ledger, and will be updated later. {' '.join(behind)}")


def _move_alias(store: Store, client: Any, row: Row) -> None:
    # 0 is no version: a crash from here on leaves the alias marked as lagging.
    store.query("update assets set aliased = 0 where id = %s", [row["id"]])
    restore(store, client, Asset(row["name"], row["kind"]))
    name = model_name(store, row["name"])
    if row["champion"] is None:
        client.delete_registered_model_alias(name, ALIAS)
    else:
        number = places(store, row["name"])[row["champion"]]["mlflow_version"]
        client.set_registered_model_alias(name, ALIAS, number)
    store.query("update assets set aliased = %s where id = %s", [row["champion"], row["id"]])


def _register_again(store: Store, client: Any, name: str, version: Version, place: Row) -> Any:
    """From the run that made it or, if that is gone too, from the files in Postgres."""
    run = tracking.own_run(store, client, place["run_id"]) or tracking.record(
        store, client, f"{version.asset.name} {version.number}, restored"
    )
    run_id = run.info.run_id
    if logged := run.outputs and run.outputs.model_outputs:
        model_id = logged[0].model_id
        if tracking.found(client.get_logged_model, model_id):
            return client.create_model_version(name, f"models:/{model_id}", run_id, model_id=model_id)
    return client.create_model_version(
        name, upload(client, run_id, assets.read_files(store, version)), run_id
    )


def upload(client: Any, run_id: str, files: Files) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for file, content in files.items():
            (Path(folder) / file).write_bytes(content)
        client.log_artifacts(run_id, folder, "asset")
    return f"{client.get_run(run_id).info.artifact_uri}/asset"
