"""The one gate: judge a version against the champion, within an error budget, and open a proposal."""

from dataclasses import dataclass, replace

from psycopg.types.json import Jsonb

from strop.release import assets, changed, ledger, outcomes
from strop.release.assets import Version
from strop.release.verdict import Constraint, Evidence, Verdict, allowance, judge, judge_attempt
from strop.store import Connection, Row, Store

TEST = "id, alpha, run_id, labels, wealth, held_at"


@dataclass(frozen=True)
class Attempt:
    version: int
    verdict: Verdict
    proposal: int | None
    promoted: bool = False
    repeated: bool = False
    """True when these files had already met this champion, so that this is the earlier attempt."""


@dataclass(frozen=True)
class RunningTest:
    id: int
    alpha: float
    run_id: str | None
    """The MLflow run that has its curve."""
    labels: int
    wealth: float
    """Its evidence for the challenger, who is surely ahead at 1 / `alpha`."""
    held_at: int
    """How many labels it had when a constraint last held the challenger back."""


def submit(store: Store, version: Version, compared_with: int | None, evidence: Evidence) -> Attempt:
    """Record a verdict. `better` opens a proposal, which the automatic setting approves if it is verified.

    `compared_with` is the champion that gave `evidence.incumbent`, or None if there was none.
    """
    with store.transaction() as connection:
        asset = ledger.lock_asset(store, connection, version.asset.name)
        constraints = [*evidence.constraints, *_history_constraints(connection, asset["id"], version)]
        if asset["champion"] != compared_with:
            constraints.append(Constraint("same champion", None, "it changed meanwhile; run this again"))
        evidence = replace(evidence, constraints=tuple(constraints))
        number, budget = _number(connection, asset["id"], compared_with), store.settings.gate.error_budget
        if evidence.wealth is None:
            verdict = judge_attempt(evidence, budget, number)
        else:
            verdict = judge(evidence, _close_test(connection, asset["id"], compared_with))
        spends = evidence.wealth is None and not evidence.screened_out
        for twin in _twins(connection, asset["id"], version, compared_with):
            earlier = replace(ledger.VERDICT.validate_python(twin["verdict"]), notes=evidence.notes)
            again = judge(evidence, earlier.alpha * evidence.chances)
            if twin["status"] == "pending":
                if again.outcome != "worse" and earlier.verified >= again.verified:
                    outcomes.note(twin["id"])
                    return Attempt(twin["version"], earlier, twin["proposal"], repeated=True)
                if verdict.outcome != "inconclusive":
                    connection.execute(
                        "update proposals set status = 'stale' where id = %s", [twin["proposal"]]
                    )
            elif _findings(again) == _findings(earlier):
                if twin["status"] is None:
                    outcomes.note(twin["id"])
                    return Attempt(twin["version"], earlier, None, repeated=True)
                # Its proposal was closed. Asking again gives luck no new chance, so it costs nothing.
                verdict, spends = earlier, False
                break
        (attempt,) = connection.execute(
            """insert into attempts (asset_id, version, champion, verdict, spent)
               values (%s, %s, %s, %s, %s) returning id""",
            [
                asset["id"],
                version.number,
                compared_with,
                Jsonb(ledger.VERDICT.dump_python(verdict, mode="json")),
                spends,
            ],
        )
        outcomes.note(attempt["id"])
        changed.keep(connection, attempt["id"], evidence.changed)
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
    champion = assets.champions(store).get(name)
    with store.transaction() as connection:
        return allowance(
            store.settings.gate.error_budget, _number(connection, assets.asset_id(store, name), champion)
        )


def due(store: Store, name: str, test_size: int) -> bool:
    """Whether the test set has grown enough, since the last attempt, for a scheduled run to spend more error."""
    sql = """select max((verdict -> 'lead' ->> 'n')::int) as size from attempts join assets on assets.id = asset_id
             where asset_id = %s and attempts.champion is not distinct from assets.champion and spent"""
    size = store.query(sql, [assets.asset_id(store, name)])[0]["size"]
    return test_size >= (size or 0) * (1 + store.settings.gate.growth)


def open_test(store: Store, name: str, champion: int) -> RunningTest | None:
    sql = f"select {TEST} from running_tests where asset_id = %s and champion = %s and not closed"
    return next(
        (RunningTest(**row) for row in store.query(sql, [assets.asset_id(store, name), champion])), None
    )


def running_test(store: Store, name: str, champion: int) -> RunningTest:
    """The always-valid test against this champion. Opening one sets aside the next attempt's share of error."""
    if found := open_test(store, name, champion):
        return found
    with store.transaction() as connection:
        asset = ledger.lock_asset(store, connection, name)
        alpha = allowance(store.settings.gate.error_budget, _number(connection, asset["id"], champion))
        sql = f"insert into running_tests (asset_id, champion, alpha) values (%s, %s, %s) returning {TEST}"
        (row,) = connection.execute(sql, [asset["id"], champion, alpha])
    return RunningTest(**row)


def running_tests(store: Store, name: str, champion: int) -> list[int]:
    """The ids of the tests against this champion, open or closed."""
    sql = "select id from running_tests where asset_id = %s and champion = %s order by id"
    return [row["id"] for row in store.query(sql, [assets.asset_id(store, name), champion])]


def update_test(store: Store, test: RunningTest) -> None:
    store.query(
        """update running_tests set run_id = %(run_id)s, labels = %(labels)s, wealth = %(wealth)s,
                  held_at = %(held_at)s where id = %(id)s""",
        vars(test),
    )


def _number(connection: Connection, asset_id: int, champion: int | None) -> int:
    """Which share of this champion's error budget is next."""
    sql = """select 1 + (select count(*) from attempts
                         where asset_id = %(id)s and champion is not distinct from %(champion)s and spent)
                      + (select count(*) from running_tests where asset_id = %(id)s and champion = %(champion)s)
                    as number"""
    (row,) = connection.execute(sql, {"id": asset_id, "champion": champion})
    return row["number"]


def _close_test(connection: Connection, asset_id: int, champion: int | None) -> float:
    """End the running test, and return the error that it held."""
    (row,) = connection.execute(
        "update running_tests set closed = true where asset_id = %s and champion = %s and not closed returning alpha",
        [asset_id, champion],
    )
    return row["alpha"]


def _twins(connection: Connection, asset_id: int, version: Version, champion: int | None) -> list[Row]:
    """Earlier attempts of the same files against this champion: one with a pending proposal, then the latest."""
    sql = """select attempts.id, version, verdict, proposals.id as proposal, status
             from attempts join versions using (asset_id, version) left join proposals on attempt_id = attempts.id
             where asset_id = %s and champion is not distinct from %s and files = %s
             order by status is distinct from 'pending', attempts.id desc"""
    return connection.execute(sql, [asset_id, champion, Jsonb(version.hashes)]).fetchall()


def _findings(verdict: Verdict) -> tuple[object, ...]:
    checks = [(constraint.name, constraint.passed) for constraint in verdict.constraints]
    figures = round(verdict.lead.mean, 4), round(verdict.candidate.mean, 4), verdict.lead.n
    return verdict.outcome, verdict.verified, figures, checks


def _history_constraints(connection: Connection, asset_id: int, version: Version) -> list[Constraint]:
    sql = "select version from ledger where asset_id = %s and event = 'rollback' and files = %s limit 1"
    return [
        Constraint(
            "not rolled back", False, f"it is the same as version {row['version']}, which was rolled back"
        )
        for row in connection.execute(sql, [asset_id, Jsonb(version.hashes)])
    ]
