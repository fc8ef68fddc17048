"""MLflow's tables, in a schema of their own in strop's database."""

from functools import cache
from typing import Any

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from strop.store import Store

SCHEMA = "strop_mlflow"
OPTIONS = f"-csearch_path={SCHEMA}"
UNFINISHED = "being created"


def uri(store: Store) -> str:
    from sqlalchemy import URL

    _set_path_after_connecting()
    parts = {name: str(value) for name, value in conninfo_to_dict(store.url).items()}
    user, password, database = (parts.pop(name, None) for name in ("user", "password", "dbname"))
    url = URL.create(
        "postgresql+psycopg", user, password, database=database, query=parts | {"options": OPTIONS}
    )
    return url.render_as_string(hide_password=False)


def prepare(store: Store) -> None:
    """Create or upgrade the tables. The schema's comment names the release that last finished doing so."""
    import mlflow
    from mlflow.store.db import utils
    from sqlalchemy import create_engine

    with store.exclusive("mlflow schema"):
        (found,) = store.query(
            """select obj_description(to_regnamespace(%(schema)s), 'pg_namespace') as release,
                      exists (select from pg_tables where schemaname = %(schema)s) as tables""",
            {"schema": SCHEMA},
        )
        if found["release"] == mlflow.__version__:
            return
        # Only strop's own mark proves that the tables are half made and empty. A dump may leave out comments.
        unfinished = found["release"] == UNFINISHED
        if unfinished:
            store.query(f"drop schema {SCHEMA} cascade")
        engine = create_engine(uri(store))
        if unfinished or not found["tables"]:
            store.query(f"create schema if not exists {SCHEMA}; {_comment(UNFINISHED)}")
            utils._initialize_tables(engine)
        else:
            utils._upgrade_db(engine)
        engine.dispose()
        store.query(_comment(mlflow.__version__))


def _comment(text: str) -> str:
    return f"comment on schema {SCHEMA} is {sql.quote(text)}"


@cache
def _set_path_after_connecting() -> None:
    """An address is all that MLflow can be given, and poolers refuse the `options` in it."""
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "do_connect")
    def connect(dialect: Any, _record: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        if options.get("options") != OPTIONS:
            return None
        connection = dialect.connect(*arguments, **{k: v for k, v in options.items() if k != "options"})
        connection.execute(f"set search_path = {SCHEMA}")
        connection.commit()
        return connection
