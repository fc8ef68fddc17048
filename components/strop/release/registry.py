"""MLflow's model registry: every version is registered there, and its aliases follow Postgres."""

import tempfile
from pathlib import Path
from typing import Any

from strop.errors import ServiceError
from strop.release import tracking
from strop.release.assets import Asset, Files, Version, add_version, registered_name
from strop.store import Store

ALIAS = "champion"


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
    model_uri = f"models:/{model_id}"
    if model_id is None:
        with tempfile.TemporaryDirectory() as folder:
            for file, content in files.items():
                (Path(folder) / file).write_bytes(content)
            client.log_artifacts(run_id, folder, "asset")
        model_uri = f"{client.get_run(run_id).info.artifact_uri}/asset"
    name = registered_name(store.settings.goal, asset.name)
    with store.exclusive("registry"):
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name, tags={"kind": asset.kind})
        registered = client.create_model_version(name, model_uri, run_id, model_id=model_id)
        version = add_version(store, asset, files, details or {}, run_id, str(registered.version))
    client.update_run(run_id, name=f"{client.get_run(run_id).info.run_name} {version.number}")
    return version


def follow_champions(store: Store) -> None:
    """Move each alias that lags its champion, in every goal. It is cheap when none does."""
    lagging = """select assets.id, assets.name, goals.name as goal, champion, mlflow_version
                 from assets join goals on goals.id = goal_id
                 left join versions on asset_id = assets.id and version = champion
                 where aliased is distinct from champion"""
    if not store.query(lagging):
        return
    from mlflow.exceptions import MlflowException

    client = tracking.connect(store)
    with store.exclusive("registry"):
        for row in store.query(lagging):
            name = registered_name(row["goal"], row["name"])
            # 0 is no version: a crash from here on leaves the alias marked as lagging.
            store.query("update assets set aliased = 0 where id = %s", [row["id"]])
            try:
                if row["champion"] is None:
                    client.delete_registered_model_alias(name, ALIAS)
                else:
                    client.set_registered_model_alias(name, ALIAS, row["mlflow_version"])
            except MlflowException as error:
                raise ServiceError(
                    f"MLflow's alias for {name} is behind, and will be moved later: {error.message[:200]}"
                ) from error
            store.query("update assets set aliased = %s where id = %s", [row["champion"], row["id"]])
