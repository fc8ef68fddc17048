"""The one gate: judge a version against the champion, within an error budget, and open a proposal."""

from dataclasses import dataclass, replace

from psycopg.types.json import Jsonb

from strop.release import assets, ledger, outcomes
from strop.release.assets import Version
from strop.release.verdict import Constraint, Evidence, Verdict, allowance, judge
from strop.store import Connection, Store


@dataclass(frozen=True)
class Attempt:
    version: int
    verdict: Verdict
    proposal: int | None
    promoted: bool = False


def submit(store: Store, version: Version, compared_with: int | None, evidence: Evidence) -> Attempt:
    """Record a verdict. `better` opens a proposal, which the automatic setting approves if it is verified.

    `compared_with` is the champion that gave `evidence.incumbent`, or None if there was none.
    """
    with store.transaction() as connection:
        asset = ledger.lock_asset(store, connection, version.asset.name)
        constraints = [*evidence.constraints, *_history_constraints(connection, asset["id"], version)]
        if asset["champion"] != compared_with:
            constraints.append(Constraint("same champion", None, "it changed meanwhile; run this again"))
        spent = _spent(connection, asset["id"], compared_with)
        alpha = allowance(store.settings.gate.error_budget, len(spent) + 1)
        verdict = judge(replace(evidence, constraints=tuple(constraints)), alpha)
        (attempt,) = connection.execute(
            """insert into attempts (asset_id, version, champion, verdict, spent)
               values (%s, %s, %s, %s, %s) returning id""",
            [
                asset["id"],
                version.number,
                compared_with,
                Jsonb(ledger.VERDICT.dump_python(verdict, mode="json")),
                not evidence.screened_out,
            ],
        )
        outcomes.note(attempt["id"])
        if verdict.outcome != "better":
            return Attempt(version.number, verdict, None)
        (row,) = connection.execute(
            "insert into proposals (attempt_id) values (%s) returning id", [attempt["id"]]
        )
        ledger.record(
            connection,
            asset["id"],
            "proposal",
            version.number,
            compared_with,
            row["id"],
            "gate",
            verdict.reason,
        )
    automatic = store.settings.gate.approval == "automatic" and verdict.verified
    if automatic:
        ledger.approve(store, row["id"], "automatic", "gate.approval is automatic")
    return Attempt(version.number, verdict, row["id"], automatic)


def next_alpha(store: Store, name: str) -> float:
    """The error that the next attempt against this asset's champion may spend."""
    return allowance(store.settings.gate.error_budget, len(_spent_now(store, name)) + 1)


def due(store: Store, name: str, test_size: int) -> bool:
    """Whether the test set has grown enough, since the last attempt, for a scheduled run to spend more error."""
    return test_size >= max(_spent_now(store, name), default=0) * (1 + store.settings.gate.growth)


def _spent_now(store: Store, name: str) -> list[int]:
    champion = assets.champions(store).get(name)
    with store.transaction() as connection:
        return _spent(connection, assets.asset_id(store, name), champion)


def _spent(connection: Connection, asset_id: int, champion: int | None) -> list[int]:
    """The test set's size at each attempt against this champion that spent error."""
    sql = """select (verdict -> 'lead' ->> 'n')::int as n from attempts
             where asset_id = %s and champion is not distinct from %s and spent"""
    return [row["n"] for row in connection.execute(sql, [asset_id, champion])]


def _history_constraints(connection: Connection, asset_id: int, version: Version) -> list[Constraint]:
    sql = "select version from ledger where asset_id = %s and event = 'rollback' and files = %s limit 1"
    return [
        Constraint(
            "not rolled back", False, f"it is the same as version {row['version']}, which was rolled back"
        )
        for row in connection.execute(sql, [asset_id, Jsonb(version.hashes)])
    ]
