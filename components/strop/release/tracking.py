"""MLflow runs. Without MLFLOW_TRACKING_URI they go to a schema of their own in strop's database."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from strop.errors import ServiceError
from strop.release.statistics import Estimate
from strop.store import Store

SCHEMA = "strop_mlflow"
EXPERIMENT = "strop"
URI_VARIABLE = "MLFLOW_TRACKING_URI"


def tracking_uri(store: Store) -> str:
    if own := os.environ.get(URI_VARIABLE):
        return own
    from sqlalchemy import URL

    parts = {name: str(value) for name, value in conninfo_to_dict(store.url).items()}
    user, password, database = (parts.pop(name, None) for name in ("user", "password", "dbname"))
    query = parts | {"options": f"-csearch_path={SCHEMA}"}
    url = URL.create("postgresql+psycopg", user, password, database=database, query=query)
    return url.render_as_string(hide_password=False)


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
        _prepare_schema(store, uri)
        mlflow.set_tracking_uri(uri)
        # MLflow exports the address, and it would then pass for the user's own choice.
        if not own:
            os.environ.pop(URI_VARIABLE, None)
    return mlflow.MlflowClient(uri, uri)


def experiment_id(store: Store) -> str:
    client = connect(store)
    with store.exclusive("experiment"):
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            return experiment.experiment_id
        own = os.environ.get(URI_VARIABLE, "").startswith(("http", "databricks"))
        return client.create_experiment(EXPERIMENT, None if own else str(store.settings.folder("artifacts")))


@contextmanager
def run(store: Store, name: str) -> Iterator[str]:
    """An active MLflow run, nested if one is under way. It yields the run's id."""
    import mlflow
    from mlflow.exceptions import MlflowException

    try:
        with mlflow.start_run(
            experiment_id=experiment_id(store),
            run_name=name,
            nested=mlflow.active_run() is not None,
            tags={"goal": store.settings.goal},
        ) as active:
            yield active.info.run_id
    except MlflowException as error:
        cause = error.message.partition("\n")[0][:300].rstrip(".")
        raise ServiceError(
            f"MLflow failed: {cause}. `strop doctor` checks its server and database."
        ) from error


def log_estimates(estimates: dict[str, Estimate]) -> None:
    """Log each figure to the active run, with its interval and n."""
    import mlflow

    mlflow.log_metrics(
        {
            name + suffix: value
            for name, found in estimates.items()
            for suffix, value in {
                "": found.mean,
                "_low": found.low,
                "_high": found.high,
                "_n": found.n,
            }.items()
        }
    )


def _prepare_schema(store: Store, uri: str) -> None:
    """Create or upgrade MLflow's tables. The schema's comment names the release that last finished doing so."""
    import mlflow
    from mlflow.store.db import utils
    from sqlalchemy import create_engine

    with store.exclusive("mlflow schema"):
        comment = "select obj_description(to_regnamespace(%s), 'pg_namespace') as release"
        release = store.query(comment, [SCHEMA])[0]["release"]
        if release == mlflow.__version__:
            return
        engine = create_engine(uri)
        if release is None:
            store.query(f"drop schema if exists {SCHEMA} cascade; create schema {SCHEMA}")
            utils._initialize_tables(engine)
        else:
            utils._upgrade_db(engine)
        engine.dispose()
        store.query(f"comment on schema {SCHEMA} is {sql.quote(mlflow.__version__)}")
