"""Approval, rejection and rollback. Each is one transaction, and each is written to the ledger."""

import getpass
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import TypeAdapter

from strop.errors import InputError
from strop.release import assets
from strop.release.verdict import Verdict
from strop.store import Connection, Row, Store

Event = Literal["proposal", "approval", "rejection", "promotion", "rollback", "trial"]
VERDICT = TypeAdapter(Verdict)


@dataclass(frozen=True)
class Proposal:
    id: int
    goal: str
    asset: str
    kind: assets.Kind
    version: int
    champion: int | None
    """The champion that it was compared with."""
    status: Literal["pending", "approved", "rejected", "stale"]
    verdict: Verdict
    created_at: datetime


@dataclass(frozen=True)
class Entry:
    id: int
    at: datetime
    goal: str
    asset: str
    event: Event
    version: int
    other: int | None
    """The champion it was compared with, or the one that a rollback restored."""
    proposal: int | None
    actor: str
    reason: str
    files: dict[str, str]


PROPOSALS = """select proposals.id, goals.name as goal, assets.name as asset, kind, version, attempts.champion,
                      status, verdict, created_at
               from proposals join attempts on attempts.id = attempt_id
               join assets on assets.id = asset_id join goals on goals.id = goal_id"""
ENTRIES = """select ledger.id, at, goals.name as goal, assets.name as asset, event, version, other,
                    proposal_id as proposal, actor, reason, files
             from ledger join assets on assets.id = asset_id join goals on goals.id = goal_id"""


def proposal(store: Store, proposal_id: int) -> Proposal:
    """A proposal of any goal."""
    rows = store.query(f"{PROPOSALS} where proposals.id = %s", [proposal_id])
    if not rows:
        raise InputError(f"There is no proposal {proposal_id}. `strop status` lists the pending ones.")
    return _proposal(rows[0])


def pending(store: Store) -> list[Proposal]:
    sql = f"{PROPOSALS} where goal_id = %s and status = 'pending' order by proposals.id"
    return [_proposal(row) for row in store.query(sql, [store.goal_id])]


def history(store: Store) -> list[Entry]:
    """The goal's ledger, oldest first."""
    rows = store.query(f"{ENTRIES} where goal_id = %s order by ledger.id", [store.goal_id])
    return [Entry(**row) for row in rows]


def approve(store: Store, proposal_id: int, actor: str | None = None, reason: str = "") -> Entry:
    """Promote a pending proposal, if the champion is still the one that it was compared with."""
    found = proposal(store, proposal_id)
    store = store.changed(goal=found.goal)
    assets.read_files(store, assets.version(store, found.asset, found.version))
    with store.transaction() as connection:
        asset = _decide(store, connection, found, "approved")
        _set_champions(connection, asset["id"], [*asset["champions"], found.version])
        record(connection, asset["id"], "approval", found.version, found.champion, found.id, actor, reason)
        return record(
            connection, asset["id"], "promotion", found.version, found.champion, found.id, actor, ""
        )


def reject(store: Store, proposal_id: int, actor: str | None = None, reason: str = "") -> Entry:
    found = proposal(store, proposal_id)
    store = store.changed(goal=found.goal)
    with store.transaction() as connection:
        asset = _decide(store, connection, found, "rejected")
        return record(
            connection, asset["id"], "rejection", found.version, found.champion, found.id, actor, reason
        )


def rollback(
    store: Store, name: str, actor: str | None = None, reason: str = "", expected: int | None = None
) -> Entry:
    """Restore the champion before this one, or none. With `expected`, only if that is the champion."""
    with store.transaction() as connection:
        asset = lock_asset(store, connection, name)
        if asset["champion"] is None:
            raise InputError(f"{name} has no champion to roll back.")
        if expected not in (None, asset["champion"]):
            raise InputError(f"The champion of {name} is now version {asset['champion']}, not {expected}.")
        earlier = asset["champions"][:-1]
        _set_champions(connection, asset["id"], earlier)
        restored = earlier[-1] if earlier else None
        return record(connection, asset["id"], "rollback", asset["champion"], restored, None, actor, reason)


def lock_asset(store: Store, connection: Connection, name: str) -> Row:
    """Every change to an asset's champion or proposals takes this lock first."""
    sql = "select * from assets where id = %s for no key update"
    asset = connection.execute(sql, [assets.asset_id(store, name)]).fetchone()
    if asset is None:
        raise InputError(f"The goal {store.settings.goal} has no asset named {name}. See `strop status`.")
    return asset


def record(
    connection: Connection,
    asset_id: int,
    event: Event,
    version: int,
    other: int | None,
    proposal_id: int | None,
    actor: str | None,
    reason: str,
) -> Entry:
    (row,) = connection.execute(
        """insert into ledger (asset_id, event, version, other, proposal_id, actor, reason, files)
           select asset_id, %s, version, %s, %s, %s, %s, files from versions
           where asset_id = %s and version = %s returning id""",
        [event, other, proposal_id, actor or getpass.getuser(), reason, asset_id, version],
    )
    (entry,) = connection.execute(f"{ENTRIES} where ledger.id = %s", [row["id"]])
    return Entry(**entry)


def _decide(store: Store, connection: Connection, found: Proposal, decision: str) -> Row:
    asset = lock_asset(store, connection, found.asset)
    (row,) = connection.execute("select status from proposals where id = %s", [found.id])
    if row["status"] == "stale":
        raise InputError(
            f"Proposal {found.id} is stale: the champion of {found.asset}, or the evidence, has changed since "
            "the comparison. Run the comparison again."
        )
    if row["status"] != "pending":
        raise InputError(f"Proposal {found.id} was already {row['status']}.")
    connection.execute("update proposals set status = %s where id = %s", [decision, found.id])
    return asset


def _set_champions(connection: Connection, asset_id: int, champions: list[int]) -> None:
    """Change the champion, which makes every comparison with the old one stale."""
    connection.execute("update assets set champions = %s where id = %s", [champions, asset_id])
    connection.execute(
        """update proposals set status = 'stale' from attempts
           where attempts.id = attempt_id and asset_id = %s and status = 'pending'""",
        [asset_id],
    )


def _proposal(row: Row) -> Proposal:
    verdict = VERDICT.validate_python(row.pop("verdict"))
    return Proposal(**row, verdict=verdict)
