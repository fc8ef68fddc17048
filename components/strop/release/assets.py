"""Assets and their versions, as Postgres holds them."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Literal

from psycopg.types.json import Jsonb

from strop.errors import InputError, ServiceError
from strop.store import Store, key

Kind = Literal["reward", "policy", "text"]
Files = dict[str, bytes]


@dataclass(frozen=True)
class Asset:
    name: str
    kind: Kind


REWARD = Asset("reward", "reward")
POLICY = Asset("policy", "policy")


@dataclass(frozen=True)
class Version:
    asset: Asset
    number: int
    hashes: dict[str, str]
    details: dict[str, Any]
    run_id: str


def asset_id(store: Store, name: str) -> int:
    return key(store.goal_id, name)


def registered_name(goal: str, name: str, namespace: str = "strop") -> str:
    """The asset's name in MLflow, which takes only some characters."""
    wanted = f"{namespace}.{goal}.{name}"
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", wanted)[:100]
    return plain if plain == wanted else f"{plain}-{key(wanted) % 16**6:06x}"


def champions(store: Store) -> dict[str, int]:
    """The version in use of each of the goal's assets."""
    sql = "select name, champion from assets where goal_id = %s and champion is not null order by name"
    return {row["name"]: row["champion"] for row in store.query(sql, [store.goal_id])}


def champion(store: Store, name: str) -> Version | None:
    number = champions(store).get(name)
    return None if number is None else version(store, name, number)


def version(store: Store, name: str, number: int) -> Version:
    rows = store.query(
        "select * from versions join assets on assets.id = asset_id where asset_id = %s and version = %s",
        [asset_id(store, name), number],
    )
    if not rows:
        raise InputError(f"{name} has no version {number}. `strop history` lists the versions.")
    row = rows[0]
    return Version(Asset(name, row["kind"]), number, row["files"], row["details"], row["run_id"])


def read_files(store: Store, version: Version) -> Files:
    """A version's files, only if each still has the hash it was recorded with."""
    sql = "select sha256, content from files where sha256 = any(%s)"
    with store.transaction() as connection:
        rows = connection.execute(sql, [list(version.hashes.values())], binary=True).fetchall()
    stored = {_hash(row["content"]): row["content"] for row in rows}
    for name, digest in version.hashes.items():
        if digest not in stored:
            raise ServiceError(
                f"{name} of {version.asset.name} version {version.number} was altered or lost, so it is "
                "refused. Use `strop rollback`, or `strop restore` a backup."
            )
    return {name: stored[digest] for name, digest in version.hashes.items()}


def add_version(
    store: Store, asset: Asset, files: Files, details: dict[str, Any], run_id: str, mlflow_version: str
) -> Version:
    """Record a version. It takes MLflow's number unless that is already used, as after a change of server."""
    hashes = {name: _hash(content) for name, content in files.items()}
    identifier = asset_id(store, asset.name)
    with store.transaction() as connection:
        store.add_goal(connection)
        (row,) = connection.execute(
            """insert into assets (id, goal_id, name, kind) values (%s, %s, %s, %s)
               on conflict (id) do update set name = excluded.name returning kind""",
            [identifier, store.goal_id, asset.name, asset.kind],
        )
        if row["kind"] != asset.kind:
            raise InputError(f"The name {asset.name} belongs to a {row['kind']} asset. Choose another.")
        for name, content in files.items():
            connection.execute(
                "insert into files values (%s, %b) on conflict (sha256) do update set content = excluded.content",
                [hashes[name], content],
            )
        (row,) = connection.execute(
            """insert into versions
               select %(id)s, greatest(max(version) + 1, %(mlflow)s::text::int), %(files)s, %(details)s,
                      %(run)s, %(mlflow)s::text
               from versions where asset_id = %(id)s returning version""",
            {"id": identifier, "files": Jsonb(hashes), "details": Jsonb(details), "run": run_id}
            | {"mlflow": mlflow_version},
        )
    return Version(asset, row["version"], hashes, details, run_id)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
