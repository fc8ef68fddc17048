"""What became of a goal's versions at the gate."""

from datetime import datetime

from strop.release.assets import Version, asset_id, version
from strop.release.ledger import VERDICT
from strop.release.verdict import Verdict
from strop.store import Row, Store


def reigns(store: Store) -> list[Row]:
    """Each champion, who promoted it and by which proposal, and the version before it."""
    sql = """select distinct on (name) name, kind, assets.champion as version, at, actor, proposal_id as proposal,
                    champions[cardinality(champions) - 1] as earlier
             from assets join ledger on ledger.asset_id = assets.id and ledger.version = assets.champion
             where goal_id = %s and event = 'promotion' order by name, ledger.id desc"""
    return store.query(sql, [store.goal_id])


def promoted(store: Store) -> list[Row]:
    """The `name` and `version` of each text and policy that has been in use, and then of each reward model."""
    sql = """select name, version from assets join ledger on asset_id = assets.id
             where goal_id = %s and event = 'promotion' order by kind = 'reward', name, version desc"""
    return store.query(sql, [store.goal_id])


def measured(store: Store, name: str, limit: int) -> list[Row]:
    """The `metrics` of an asset's latest versions, oldest first."""
    sql = """select distinct on (version) version, created_at, verdict -> 'notes' -> 'metrics' as metrics,
                    exists (select from ledger l where (l.asset_id, l.version, event)
                                                       = (a.asset_id, a.version, 'promotion')) as promoted
             from attempts a where asset_id = %s and verdict -> 'notes' ? 'metrics'
             order by version desc, id desc limit %s"""
    return store.query(sql, [asset_id(store, name), limit])[::-1]


def turned_down(store: Store, limit: int) -> list[Row]:
    sql = """select name, version, created_at, verdict ->> 'outcome' as outcome, verdict ->> 'reason' as reason
             from attempts join assets on assets.id = asset_id
             where goal_id = %s and verdict ->> 'outcome' <> 'better' order by attempts.id desc limit %s"""
    return store.query(sql, [store.goal_id, limit])


def judged(store: Store, name: str, recipe: str) -> bool:
    """Whether a version made by this recipe has been to the gate."""
    sql = """select 1 from versions join attempts using (asset_id, version)
             where asset_id = %s and details ->> 'recipe' = %s"""
    return bool(store.query(sql, [asset_id(store, name), recipe]))


def made_by(store: Store, name: str, recipe: str) -> Version | None:
    """The version that this recipe has already made."""
    sql = "select max(version) as number from versions where asset_id = %s and details ->> 'recipe' = %s"
    number = store.query(sql, [asset_id(store, name), recipe])[0]["number"]
    return None if number is None else version(store, name, number)


def tried(store: Store, name: str) -> bool:
    """Whether any version of this asset has been to the gate."""
    return bool(store.query("select 1 from attempts where asset_id = %s limit 1", [asset_id(store, name)]))


def last_verdict(store: Store, name: str) -> tuple[Verdict, datetime] | None:
    """On the latest trained version to meet the present champion, and when. Controls are left out."""
    sql = """select verdict, a.created_at from attempts a join assets on assets.id = asset_id
             join versions using (asset_id, version)
             where asset_id = %s and a.champion is not distinct from assets.champion
               and details ->> 'control' = 'false'
             order by a.id desc limit 1"""
    rows = store.query(sql, [asset_id(store, name)])
    return (VERDICT.validate_python(rows[0]["verdict"]), rows[0]["created_at"]) if rows else None


def made_at(store: Store, name: str, version: int | None) -> datetime:
    sql = "select created_at from versions where asset_id = %s and version = %s"
    return store.query(sql, [asset_id(store, name), version])[0]["created_at"]


def proposal_statuses(store: Store) -> dict[int, str]:
    """For the proposals of every goal."""
    return {row["id"]: row["status"] for row in store.query("select id, status from proposals")}
