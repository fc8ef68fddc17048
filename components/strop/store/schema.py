"""Versioned migrations. They run in one transaction, so a crash leaves the old schema whole."""

from pathlib import Path
from typing import Any

import psycopg

from strop.errors import ServiceError

MIGRATIONS = Path(__file__).with_name("migrations")
# pgvector is in whichever schema the database's owner chose, such as `extensions`.
SET_SEARCH_PATH = """select set_config('search_path', concat_ws(', ', 'strop, public',
    (select extnamespace::regnamespace from pg_extension where extname = 'vector')), false)"""


def migrate(connection: psycopg.Connection[Any]) -> None:
    known = {path.stem: path for path in sorted(MIGRATIONS.glob("*.sql"))}
    if _applied(connection) == known.keys():
        return
    connection.execute("select pg_advisory_xact_lock(hashtext('strop migrations'))")
    applied = _applied(connection)
    if newer := applied - known.keys():
        raise ServiceError(f"A newer strop wrote this database (migration {max(newer)}). Upgrade strop.")
    try:
        connection.execute("create extension if not exists vector with schema public")
    except psycopg.Error as error:
        raise ServiceError(
            "This database lacks pgvector. Install it, and run `create extension vector` as a superuser."
        ) from error
    if not connection.execute(
        "select from pg_extension where extname = 'vector' and has_schema_privilege(extnamespace, 'usage')"
    ).rowcount:
        raise ServiceError("This role may not use pgvector's schema. Run `grant usage on schema` for it.")
    connection.execute(
        f"""create schema if not exists strop; {SET_SEARCH_PATH};
            create table if not exists migrations (name text primary key, at timestamptz default now())"""
    )
    for name, path in known.items():
        if name not in applied:
            connection.execute(path.read_bytes())
            connection.execute("insert into migrations (name) values (%s)", [name])


def _applied(connection: psycopg.Connection[Any]) -> set[str]:
    exists = "select 1 from pg_tables where schemaname = 'strop' and tablename = 'migrations'"
    if not connection.execute(exists).fetchall():
        return set()
    return {name for (name,) in connection.execute("select name from strop.migrations")}
