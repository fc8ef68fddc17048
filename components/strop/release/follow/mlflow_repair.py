"""Put MLflow right after it was changed behind strop's back."""

from typing import Any

from strop.release import registry, tracking
from strop.release.assets import Asset
from strop.release.follow import mlflow_prompts, mlflow_verdicts
from strop.store import Row, Store


def repair(store: Store) -> None:
    """The followers trust their record of what they wrote. This reads MLflow itself, for every goal."""
    with tracking.failures():
        tracking.end_dead_runs(store)
    try:
        registry.for_each(store, registry.ASSETS, _check)
    finally:
        registry.follow_champions(store)
        mlflow_verdicts.follow_verdicts(store)


def _check(store: Store, client: Any, asset: Row) -> None:
    registry.restore(store, client, Asset(asset["name"], asset["kind"]))
    alias = client.get_registered_model(registry.model_name(store, asset["name"])).aliases.get(registry.ALIAS)
    champion = registry.places(store, asset["name"]).get(asset["champion"])
    if (alias and str(alias)) != (champion and champion["mlflow_version"]):
        store.query("update assets set aliased = 0 where id = %s", [asset["id"]])
    if asset["kind"] == "text":
        mlflow_prompts.move_alias(store, client, asset)
