"""Servers as a user would run them, started without strop's help."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from strop_flows.stack.services import answers
from tests.ports import spare_port

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def serving(command, ready, **options):
    process = subprocess.Popen(command, **options)
    try:
        deadline = time.monotonic() + 180
        while not ready():
            assert process.poll() is None and time.monotonic() < deadline, f"{command} did not start"
            time.sleep(0.2)
        yield
    finally:
        if process.poll() is None:
            for started in [*psutil.Process(process.pid).children(recursive=True), process]:
                started.kill()
        process.wait()


@pytest.fixture(scope="module")
def mlflow_server(tmp_path_factory):
    """The address of `mlflow server`, which also keeps the artifacts."""
    folder, port = tmp_path_factory.mktemp("mlflow"), spare_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1"]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with serving(
        [*command, f"--backend-store-uri=sqlite:///{folder}/mlflow.db"],
        lambda: answers(f"{url}/health"),
        cwd=folder,
        env=os.environ | quiet,
    ):
        yield url


def hosted_database(admin_url, name):
    """An empty database as a host gives it out: an ordinary role, and pgvector in a schema `extensions`."""
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"create role {name} login")
        admin.execute(f"create database {name}")
    with psycopg.connect(admin_url, dbname=name) as admin:
        admin.execute(
            f"""create schema extensions; create extension vector with schema extensions;
                grant usage on schema extensions to {name}; grant create on database {name} to {name}"""
        )
    return make_conninfo(admin_url, user=name, dbname=name)


@contextmanager
def pooled(url, mode):
    """The same database through PgBouncer."""
    if not PGBOUNCER:
        pytest.skip("It needs pgbouncer, from the system's packages.")
    parts = conninfo_to_dict(url)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "users").write_text(f'"{parts["user"]}" ""\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={parts['host']} port={parts['port']}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\npool_mode = {mode}\n"
            f"auth_type = trust\nauth_file = {folder}/users\n"
        )
        # Like Postgres, it refuses root.
        unprivileged = (
            ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
        )
        with serving(
            [*unprivileged, PGBOUNCER, "--quiet", f"{folder}/pgbouncer.ini"],
            Path(folder, ".s.PGSQL.6432").exists,
        ):
            yield make_conninfo(url, host=folder, port=6432)
