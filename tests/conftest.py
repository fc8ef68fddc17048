"""Real parts for every test: one Postgres server, and a fresh database and home for each test."""

import json
import os
import uuid
from dataclasses import dataclass

import psycopg
import pytest
from hypothesis import settings as hypothesis_settings

from strop.release import mlflow_schema
from strop.settings import Settings, load_settings
from strop.store import embedded, open_store
from strop_flows.cli import main

pytest_plugins = [
    "tests.prefect_server",
    "tests.scripted_llm",
]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis_settings.load_profile("seeded")

# Tests run two at a time, and never see the settings of whoever runs them.
os.environ["OMP_NUM_THREADS"] = "1"
for name in [n for n in os.environ if n.startswith(("STROP_", "PREFECT_API_", "MLFLOW_TRACKING_"))]:
    del os.environ[name]


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Makes an empty database that already has strop's and MLflow's tables, and returns its URL."""
    server = Settings(home=tmp_path_factory.mktemp("postgres"))
    url = embedded.start(server)

    def create(name, template):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s", [template]
            )
            connection.execute(f"create database {name} template {template}")
        return url.replace("/postgres?", f"/{name}?")

    try:
        blank = open_store(server.changed(database_url=create("blank", "template1")))
        mlflow_schema.prepare(blank)
        blank.close()
        yield lambda: create(f"test_{uuid.uuid4().hex}", "blank")
    finally:
        embedded.stop(server)


@pytest.fixture
def store(new_database, tmp_path, monkeypatch):
    """An empty store. The environment points at it too, for commands and child processes."""
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STROP_DATABASE_URL", new_database())
    monkeypatch.setenv("STROP_FEATURES__PRESET", "fast")
    monkeypatch.chdir(tmp_path)
    store = open_store(load_settings())
    yield store
    store.close()
    # MLflow keeps its connections to every database that it has seen.
    store_name = psycopg.conninfo.conninfo_to_dict(store.url)["dbname"]
    with psycopg.connect(store.url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"drop database {store_name} with (force)")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def strop(store, capsys):
    """Runs a command in this process: `strop("status", "--json").json`."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run
