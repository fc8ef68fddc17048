"""Versioned migrations. They run in one transaction, so a crash leaves the old schema whole."""

import pkgutil
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.rows import dict_row

from strop.errors import ServiceError

if TYPE_CHECKING:
    from strop.store.connection import Store

THEN = re.compile(r"^-- then: (\S+)$", re.M)
"""A script may name a function that moves its rows. That runs after the last script, so it can use today's code."""
MIGRATIONS = Path(__file__).with_name("migrations")
# pgvector is in whichever schema the database's owner chose, such as `extensions`.
SET_SEARCH_PATH = """select set_config('search_path', concat_ws(', ', 'strop, public',
    (select extnamespace::regnamespace from pg_extension where extname = 'vector')), false)"""


def migrate(connection: psycopg.Connection[Any], store: "Store") -> None:
    """`store` is not yet open. It is for the steps that are written in Python."""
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
    scripts = {name: path.read_bytes() for name, path in known.items() if name not in applied}
    for name, script in scripts.items():
        connection.execute(script)
        connection.execute("insert into migrations (name) values (%s)", [name])
    if applied:
        connection.row_factory = dict_row
        for step in THEN.findall(b"".join(scripts.values()).decode()):
            pkgutil.resolve_name(step)(store, connection)


def _applied(connection: psycopg.Connection[Any]) -> set[str]:
    exists = "select 1 from pg_tables where schemaname = 'strop' and tablename = 'migrations'"
    if not connection.execute(exists).fetchall():
        return set()
    return {name for (name,) in connection.execute("select name from strop.migrations")}
