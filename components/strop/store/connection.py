"""Connections to the store, scoped to one goal."""

import atexit
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import psycopg
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from strop.errors import InputError, ServiceError
from strop.settings import Settings
from strop.store import embedded
from strop.store.keys import key
from strop.store.schema import SET_SEARCH_PATH, migrate

Row = dict[str, Any]
Connection = psycopg.Connection[Row]
Parameters = Sequence[Any] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Store:
    settings: Settings
    url: str
    pool: ConnectionPool[Connection]

    def __repr__(self) -> str:
        return f"Store(goal={self.settings.goal!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process that is sent a store opens its own connections."""
        return open_store, (self.settings,)

    @cached_property
    def goal_id(self) -> int:
        return key(self.settings.goal)

    def changed(self, **changes: Any) -> "Store":
        """The same database under other settings, such as another goal."""
        return replace(self, settings=self.settings.changed(**changes))

    @contextmanager
    def transaction(self, timeout: float | None = None) -> Iterator[Connection]:
        """Commits on leaving, or rolls back on an exception."""
        try:
            with self.pool.connection(timeout) as connection:
                yield connection
        except psycopg.OperationalError as error:
            raise _unreachable(error) from error

    def query(self, sql: str, parameters: Parameters = None) -> list[Row]:
        with self.transaction() as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else []

    def goals(self) -> list[str]:
        return [row["name"] for row in self.query("select name from goals order by name")]

    def add_goal(self, connection: Connection, wait: bool = True) -> None:
        """Without `wait`, it is left to any other transaction that is adding it, such as a long import."""
        take = "pg_advisory_xact_lock(%(id)s) is not null" if wait else "pg_try_advisory_xact_lock(%(id)s)"
        connection.execute(
            f"""insert into goals select %(id)s, %(name)s
                where case when exists (select from goals where id = %(id)s) then false else {take} end
                on conflict do nothing""",
            {"id": self.goal_id, "name": self.settings.goal},
        )

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """Wait for, and hold, a lock across processes and machines. A dead holder lets go."""
        with self.transaction() as connection:
            lock(connection, name)
            yield

    def close(self) -> None:
        self.pool.close()
        atexit.unregister(self.pool.close)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def lock(connection: Connection, name: str) -> None:
    """Hold a named lock until this transaction ends."""
    connection.execute("select pg_advisory_xact_lock(%s)", [key("strop", name)])


def open_store(settings: Settings) -> Store:
    """Connect, starting the private server if it is wanted, and bring the schema up to date."""
    url = settings.database_url or embedded.start(settings)
    pool = ConnectionPool[Connection](
        url,
        min_size=1,
        max_size=16,
        timeout=15,
        open=False,
        kwargs={"row_factory": dict_row},
        configure=_configure,
        check=ConnectionPool.check_connection,
    )
    store = Store(settings, url, pool)
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            _refuse_shared_sessions(connection, url)
            migrate(connection, store)
    except psycopg.OperationalError as error:
        raise _unreachable(error) from error
    except psycopg.ProgrammingError as error:
        if error.sqlstate:
            raise ServiceError(f"Could not set up strop's tables: {error}") from error
        raise InputError("STROP_DATABASE_URL should look like postgresql://user@host/name.") from error
    pool.open()
    atexit.register(pool.close)
    return store


def _refuse_shared_sessions(connection: psycopg.Connection[Any], url: str) -> None:
    """strop keeps settings and locks in its sessions, so each connection must have a session to itself."""

    def session(of: psycopg.Connection[Any]) -> int:
        ((process,),) = of.execute("select pg_backend_pid()")
        of.commit()
        return process

    first = session(connection)
    # Only a pooler greets its clients with a process id of its own making.
    if first == connection.info.backend_pid:
        return
    with psycopg.connect(url, connect_timeout=10) as other:
        if session(other) == first or session(connection) != first:
            raise ServiceError(
                "STROP_DATABASE_URL names a pooler that uses transaction pooling, which strop cannot work through. "
                "Use its session mode (in PgBouncer, pool_mode = session), or Postgres's own address."
            )


def _configure(connection: Connection) -> None:
    connection.execute(f"{SET_SEARCH_PATH}; set jit = off; set work_mem = '64MB'")
    connection.commit()


def _unreachable(error: psycopg.OperationalError) -> ServiceError:
    cause = str(error).strip().partition("\n")[0]
    return ServiceError(f"Postgres failed: {cause}. `strop doctor` checks the server and the disk.")
