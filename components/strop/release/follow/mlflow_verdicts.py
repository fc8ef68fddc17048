"""The gate's own figures, and what became of each version, on its run and registry entry in MLflow."""

import json
import time
from typing import Any
from urllib.parse import urlencode

from strop.release import outcomes, registry, tracking, wording
from strop.release.assets import Asset
from strop.release.outcomes import Judged
from strop.release.statistics import Estimate
from strop.store import Row, Store

DESCRIPTION = "mlflow.note.content"
# A version that met the gate more than once is told by its latest proposal, or else its latest attempt.
LAGGING = """
    with latest as (
        select distinct on (asset_id, version) asset_id, version, attempts.id as attempt, status
        from attempts left join proposals on attempts.id = attempt_id
        order by asset_id, version, proposals.id desc nulls last, attempts.id desc),
    wanted as (
        select asset_id, version, attempt, case
            when version = champion then 'champion'
            when version = any(champions) then 'earlier champion'
            when status = 'approved' then 'rolled back'
            else coalesce(status, 'not proposed') end as status
        from latest join assets on assets.id = asset_id)
    select assets.id, assets.name, kind, goals.name as goal,
           jsonb_agg(to_jsonb(wanted) order by version) as versions
    from wanted left join tracked using (asset_id, version)
    join assets on assets.id = asset_id join goals on goals.id = goal_id
    where (wanted.attempt, wanted.status) is distinct from (tracked.attempt, tracked.status)
    group by assets.id, goals.name"""


def follow_verdicts(store: Store) -> None:
    """For every kind of asset, in every goal."""
    registry.for_each(store, LAGGING, _update_asset)


def comparison_path(store: Store, attempt_id: int) -> str:
    """MLflow's page with the two sides of an attempt, as it follows the server's address.

    Each side is a run that holds only the gate's figures. The champion's own run would not do, because it
    was scored on an older test set.
    """
    found = outcomes.judged(store, attempt_id)
    store, verdict = store.changed(goal=found.goal), found.verdict
    client, experiment = tracking.connect(store), tracking.experiment_id(store)
    incumbent = f"champion, version {found.champion}" if found.champion else verdict.against
    sides = {
        f"candidate, version {found.version}": {"score": verdict.candidate, "lead": verdict.lead},
        incumbent: {"score": verdict.incumbent},
    }
    parent, runs = registry.places(store, found.asset)[found.version]["run_id"], []
    with store.exclusive("comparison"):
        for side, (name, figures) in enumerate(sides.items()):
            tags = {"comparison": f"{attempt_id}.{side}", "mlflow.parentRunId": parent}
            known = client.search_runs(
                [experiment], " and ".join(f"tags.`{k}` = '{v}'" for k, v in tags.items())
            )
            run = known[0] if known else tracking.record(store, client, name, tags)
            if not run.data.metrics:
                _log(client, run.info.run_id, figures)
            runs.append(run.info.run_id)
    return f"#/compare-runs?{urlencode({'runs': json.dumps(runs), 'experiments': json.dumps([experiment])})}"


def _update_asset(store: Store, client: Any, asset: Row) -> None:
    registry.restore(store, client, Asset(asset["name"], asset["kind"]))
    name, places = registry.model_name(store, asset["name"]), registry.places(store, asset["name"])
    for wanted in asset["versions"]:
        found, place = outcomes.judged(store, wanted["attempt"]), places[wanted["version"]]
        tags = {"status": wanted["status"], "verdict": found.verdict.outcome, "strop_version": found.version}
        text = f"Status: **{wanted['status']}**.\n\n{wording.markdown(found, _links(store, found, wanted))}"
        text = text[:5000]  # the most that MLflow keeps
        if run := tracking.own_run(store, client, place["run_id"]):
            verdict = found.verdict
            figures = {"candidate": verdict.candidate, "incumbent": verdict.incumbent, "lead": verdict.lead}
            named = {f"_gate_{side}": figure for side, figure in figures.items()}  # so that they sort first
            _log(client, run.info.run_id, named, tags | {DESCRIPTION: text})
        client.update_model_version(name, place["mlflow_version"], text)
        for key, value in tags.items():
            client.set_model_version_tag(name, place["mlflow_version"], key, str(value))
        store.query(
            """insert into tracked
               values (%(asset_id)s, %(version)s, %(run_id)s, %(mlflow_version)s, %(attempt)s, %(status)s)
               on conflict (asset_id, version) do update
               set attempt = excluded.attempt, status = excluded.status""",
            wanted | place,
        )


def _links(store: Store, found: Judged, wanted: Row) -> dict[str, str | None]:
    if found.proposal is None:
        return {}
    return {
        f"Proposal {found.proposal}": wording.page_url(store.settings, found.proposal),
        "Compare the two": comparison_path(store, wanted["attempt"]),
    }


def _log(client: Any, run_id: str, figures: dict[str, Estimate], tags: dict[str, Any] | None = None) -> None:
    from mlflow.entities import Metric, RunTag

    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, 0) for name, value in tracking.as_metrics(figures).items()]
    client.log_batch(run_id, metrics, tags=[RunTag(key, str(value)) for key, value in (tags or {}).items()])
