"""MLflow runs. Without MLFLOW_TRACKING_URI they go to a schema of their own in strop's database."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from strop.errors import ServiceError
from strop.release import mlflow_schema
from strop.release.statistics import Estimate
from strop.store import Store, presence

EXPERIMENT = "strop"
URI_VARIABLE = "MLFLOW_TRACKING_URI"
HOME_TAG = "strop.home"
LOCK_TAG = "strop.lock"


def tracking_uri(store: Store) -> str:
    return os.environ.get(URI_VARIABLE) or mlflow_schema.uri(store)


def connect(store: Store) -> Any:
    """Point MLflow's own functions at this store's tracking server, and return a client."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    # MLflow writes five spans to a transaction, which falls behind a fast LLM and then drops some.
    os.environ.setdefault("MLFLOW_ASYNC_TRACE_LOGGING_MAX_SPAN_BATCH_SIZE", "500")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    import mlflow

    for name in ("mlflow", "alembic", "psycopg"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    uri, own = tracking_uri(store), os.environ.get(URI_VARIABLE)
    if mlflow.get_tracking_uri() != uri:
        if not own:
            mlflow_schema.prepare(store)
        mlflow.set_tracking_uri(uri)
        # MLflow exports the address, and it would then pass for the user's own choice.
        if not own:
            os.environ.pop(URI_VARIABLE, None)
    return mlflow.MlflowClient(uri, uri)


def experiment_id(store: Store) -> str:
    return _experiment(store).experiment_id


def namespace(store: Store) -> str:
    """The experiment's name, with which the names of this home's models and prompts begin."""
    return _experiment(store).name if os.environ.get(URI_VARIABLE) else EXPERIMENT


@contextmanager
def failures() -> Iterator[None]:
    """Turn MLflow's errors into one with a remedy."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        cause = error.message.partition("\n")[0][:300].rstrip(".")
        raise ServiceError(
            f"MLflow failed: {cause}. `strop doctor` checks its server ({URI_VARIABLE}) and database."
        ) from error


def found(get: Callable[..., Any], *key: Any) -> Any:
    """What one of a client's getters returns, or None if MLflow has no such thing."""
    from mlflow.exceptions import MlflowException

    try:
        return get(*key)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


@contextmanager
def run(store: Store, name: str) -> Iterator[str]:
    """An active MLflow run, nested if one is under way. It yields the run's id."""
    import mlflow

    lock, nested = f"run {secrets.token_hex(8)}", mlflow.active_run() is not None
    with failures(), presence.alive(store, lock):
        if not nested:
            end_dead_runs(store)
        tags = {"goal": store.settings.goal, LOCK_TAG: lock}
        with mlflow.start_run(
            experiment_id=experiment_id(store), run_name=name, nested=nested, tags=tags
        ) as active:
            yield active.info.run_id


def end_dead_runs(store: Store) -> None:
    """A run's process holds a lock in Postgres, so a run whose lock is free was killed."""
    client = connect(store)
    for running in client.search_runs([experiment_id(store)], "attributes.status = 'RUNNING'"):
        tags, run_id = running.data.tags, running.info.run_id
        dead = "goal" in tags and not presence.is_alive(store, tags.get(LOCK_TAG, ""))
        # It may have finished, and let go, since the search.
        if dead and client.get_run(run_id).info.status == "RUNNING":
            client.set_terminated(run_id, "KILLED")


def record(store: Store, client: Any, name: str, tags: dict[str, str] | None = None) -> Any:
    """A finished run, to hold what is already known."""
    made = client.create_run(
        experiment_id(store), run_name=name, tags={"goal": store.settings.goal} | (tags or {})
    )
    client.set_terminated(made.info.run_id)
    return made


def own_run(store: Store, client: Any, run_id: str) -> Any:
    """A run of this home's experiment, brought back if it was deleted. None if it is gone for good."""
    stored = found(client.get_run, run_id)
    if stored is None or stored.info.experiment_id != experiment_id(store):
        return None
    if stored.info.lifecycle_stage == "deleted":
        client.restore_run(run_id)
    return stored


def log_estimates(estimates: dict[str, Estimate]) -> None:
    """Log each figure to the active run, with its interval and n."""
    import mlflow

    mlflow.log_metrics(as_metrics(estimates))


def as_metrics(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: value
        for name, figure in estimates.items()
        for suffix, value in {
            "": figure.mean,
            "_low": figure.low,
            "_high": figure.high,
            "_n": figure.n,
        }.items()
    }


def _experiment(store: Store) -> Any:
    """On a user's server the first home has the plain name, and each later one adds its id."""
    client, home, own = connect(store), presence.home_id(store), os.environ.get(URI_VARIABLE, "")
    with store.exclusive("experiment"):
        name = f"{EXPERIMENT}-{home}"
        experiment = client.get_experiment_by_name(name) if own else None
        if experiment is None:
            plain = client.get_experiment_by_name(EXPERIMENT)
            if not (own and plain and _belongs_elsewhere(store, client, plain)):
                name, experiment = EXPERIMENT, plain
        if experiment is None:
            served = own.startswith(("http", "databricks"))
            artifacts = None if served else str(store.settings.folder("artifacts"))
            return client.get_experiment(client.create_experiment(name, artifacts, {HOME_TAG: home}))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        if HOME_TAG not in experiment.tags:
            client.set_experiment_tag(experiment.experiment_id, HOME_TAG, home)
        return experiment


def _belongs_elsewhere(store: Store, client: Any, experiment: Any) -> bool:
    if owner := experiment.tags.get(HOME_TAG):
        return owner != presence.home_id(store)
    # An experiment that no home has marked is that of whoever registered versions from it.
    runs = [version.run_id for version in client.search_model_versions(f"name like '{EXPERIMENT}.%'")]
    return bool(runs) and not store.query("select 1 from versions where run_id = any(%s) limit 1", [runs])
