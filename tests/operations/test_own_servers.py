"""One home on a user's own Postgres, MLflow and Prefect, shared by these tests in order."""

import html
import json
import os
from contextlib import suppress
from datetime import timedelta

import mlflow
import pandas as pd
import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.states import Crashed

from strop.conversations.records import Record
from strop.conversations.saving import save
from strop.errors import ServiceError
from strop.release import assets, decisions, gate, ledger, schedules, texts, tracking, wording
from strop.settings import load_settings
from strop.store import open_store
from strop_flows import orchestration
from strop_flows.approval import approval_flow
from strop_flows.cli import main
from strop_flows.monitor import monitor_flow
from strop_flows.nightly import nightly_flow
from strop_flows.stack import approvals, deployments, services
from tests.operations.own_servers import hosted_database, mlflow_server, pooled
from tests.operations.test_announce import hook
from tests.release.versions import CLEAR_GAIN, promote, propose
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt

__all__ = ["hook", "mlflow_server"]


@pytest.fixture(scope="module")
def home(new_database, mlflow_server, prefect_home, tmp_path_factory):
    variables = orchestration.client_settings(prefect_home) | {
        "STROP_HOME": str(tmp_path_factory.mktemp("home")),
        "STROP_DATABASE_URL": hosted_database(new_database(), "hosted"),
        "STROP_FEATURES": json.dumps(QUICK["features"]),
        "STROP_TRAIN": json.dumps(QUICK["train"]),
        "MLFLOW_TRACKING_URI": mlflow_server,
    }
    with orchestration.orchestrated(prefect_home), pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        with open_store(load_settings()) as store:
            deployments.register(store)
            yield store
        mlflow.set_tracking_uri(None)


@pytest.fixture
def prefect(home):
    with get_client(sync_client=True) as client:
        yield client


def latest(prefect, flow, **conditions):
    return prefect.read_flow_runs(
        flow_filter=filters.FlowFilter(name={"any_": [flow]}),
        flow_run_filter=filters.FlowRunFilter(**conditions),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )[0]


def ran(prefect, flow):
    return latest(prefect, flow, start_time={"is_null_": False})


def report(prefect, run, key):
    (artifact,) = prefect.read_artifacts(
        artifact_filter=filters.ArtifactFilter(flow_run_id={"any_": [run.id]}, key={"any_": [key]})
    )
    return artifact.data


def waiting(store, prefect, proposal):
    """Do as the worker does, until the proposal's run shows its form."""
    approvals.follow_proposals(store, prefect)
    run = latest(prefect, "approval", name={"any_": [f"proposal-{proposal}"]})
    with suppress(Pause):
        run_flow(approval_flow, flow_run=run, parameters=run.parameters)
    assert prefect.read_flow_run(run.id).state_name == "Suspended"
    return run


def test_the_main_job_runs_and_its_prefect_run_says_that_it_opened_a_proposal(home, prefect):
    save(home, toy_records())
    assert main(["run"]) == 0

    run, said = ran(prefect, "reward"), wording.sentence(ledger.proposal(home, 1))
    assert (run.state_name, run.state.is_completed()) == ("Proposed", True)
    assert run.state.message == f"Goal default. {said} http://127.0.0.1:7876/proposals/1"
    assert said in report(prefect, run, "verdict")

    assert main(["approve", "1"]) == 0
    prompt, good, bad = toy_example(999)
    model = mlflow.pyfunc.load_model("models:/strop.default.reward@champion")
    high, low = model.predict(pd.DataFrame({"prompt": prompt, "output": [good, bad]}))
    assert high > low
    assert home.query("select rolsuper from pg_roles where rolname = current_user") == [{"rolsuper": False}]


def test_a_deleted_reward_model_is_put_back_and_still_loads(home):
    tracking.connect(home).delete_registered_model("strop.default.reward")
    monitor_flow()

    assert mlflow.pyfunc.load_model("models:/strop.default.reward@champion").metadata.signature


@pytest.mark.parametrize(
    ("name", "decision", "ended"), [("policy", "reject", "Rejected"), ("greeting", "approve", "Approved")]
)
def test_a_proposal_reads_the_same_in_both_uis_and_a_confirmed_answer_outlives_its_run(
    home, prefect, name, decision, ended
):
    if name == "policy":
        proposal = propose(home, assets.POLICY, {"policy.json": b"{}"}).proposal
    else:
        with tracking.run(home, "evolve") as run_id:
            version = texts.register_text(home, name, "Be kind.", "Be.", run_id, None, {})
        proposal = gate.submit(home, version, None, CLEAR_GAIN).proposal
    decisions.reconcile(home)
    run = waiting(home, prefect, proposal)

    form = json.loads(prefect.read_flow_run_input(run.id, "suspended-decision-description"))
    entry = tracking.connect(home).get_model_version(f"strop.default.{name}", "1")
    for shown in (form, entry.description):
        assert wording.sentence(ledger.proposal(home, proposal)) in shown
        assert "+50.0 [+36.1, +63.9]" in html.unescape(shown)
        assert f"/proposals/{proposal})" in shown
    assert f"{os.environ['MLFLOW_TRACKING_URI']}/#/compare-runs" in form

    prefect.resume_flow_run(run.id, run_input={"decision": decision, "who": "Ada", "why": "Checked."})
    prefect.set_flow_run_state(run.id, Crashed(), force=True)
    services._collect_answers(home.settings)

    assert ledger.proposal(home, proposal).status == ended.lower()
    state = prefect.read_flow_run(run.id).state
    assert state.name == ended
    assert "by Ada (in Prefect): Checked." in state.message


def test_a_resumed_run_records_its_own_answer_and_an_old_run_is_renewed(home, prefect, monkeypatch):
    proposal = propose(home, assets.POLICY, {"policy.json": b"{ }"}).proposal
    old = waiting(home, prefect, proposal)
    with monkeypatch.context() as patch:
        patch.setattr(approvals, "SHOWN", timedelta())
        new = waiting(home, prefect, proposal)
    assert prefect.read_flow_run(old.id).state_name == "Renewed"

    prefect.resume_flow_run(new.id, run_input={"decision": "reject", "who": "Ada"})
    run_flow(approval_flow, flow_run=prefect.read_flow_run(new.id), parameters=new.parameters)
    assert prefect.read_flow_run(new.id).state_name == "Rejected"
    assert ledger.proposal(home, proposal).status == "rejected"


def test_an_automatic_rollback_reaches_prefect_mlflow_and_the_webhook(home, prefect, hook, monkeypatch):
    contrary = home.changed(goal="contrary")
    save(contrary, [Record(record.prompt, record.outputs, "b") for record in toy_records()])
    files = assets.read_files(contrary, assets.version(contrary, "reward", train_attempt(contrary).version))
    promote(home, assets.REWARD, files, assets.champion(home, "reward").details)
    save(home, toy_records(200, start=1000))
    monkeypatch.setenv("STROP_MONITOR__WEBHOOK", hook.url)
    monitor_flow("default")

    state = ran(prefect, "monitor").state
    assert state.name == "RolledBack"
    assert "monitor rolled back reward version 2 (goal default)" in state.message
    client = tracking.connect(home)
    assert client.get_model_version("strop.default.reward", "2").tags["status"] == "rolled back"
    assert client.get_model_version_by_alias("strop.default.reward", "champion").version == "1"
    assert (hook.received[-1]["event"], hook.received[-1]["actor"]) == ("rollback", "monitor")


def test_a_second_home_takes_neither_runs_nor_aliases(home, prefect, new_database, tmp_path):
    first = propose(home, assets.Asset("waiting", "policy"), {"f": b"first"}).proposal
    run = waiting(home, prefect, first)
    with open_store(home.settings.changed(home=tmp_path, database_url=new_database())) as second:
        decisions.approve(second, propose(second, assets.REWARD, {"weights": b"second"}).proposal)
        pool = deployments.register(second)
        approvals.follow_proposals(second, prefect)
        name = tracking.namespace(second)

    assert pool == name != "strop"
    assert prefect.read_flow_run(run.id).state_name == "Suspended"
    assert prefect.read_deployment_by_name("retraining/nightly").work_pool_name == "strop"
    client = tracking.connect(home)
    kept = client.get_model_version_by_alias("strop.default.reward", "champion")
    assert kept.run_id == assets.champion(home, "reward").run_id
    assert client.get_model_version_by_alias(f"{name}.default.reward", "champion").run_id != kept.run_id


def test_a_nightly_run_on_bad_labels_fails_with_a_report_and_a_warning(home, prefect, monkeypatch):
    spoiled = home.changed(goal="spoiled")
    save(spoiled, [Record(r.prompt, (r.outputs[0], r.outputs[0]), "a") for r in toy_records(60)])
    save(home.changed(goal="young"), toy_records(5))
    schedules.expect(home)
    monkeypatch.setattr(type(home), "goals", lambda _: ["young", "spoiled"])
    with pytest.raises(ServiceError, match="spoiled failed"):
        nightly_flow()

    run = ran(prefect, "reward")
    assert run.state.is_failed()
    assert "set aside" in report(prefect, run, "validation")
    assert "set aside" in schedules.warnings(spoiled)[0]
    skipped = latest(prefect, "reward", state={"name": {"any_": ["Skipped"]}})
    assert skipped.state.message.startswith("Goal young. There are 5 usable labels")


def test_pgbouncer_works_with_session_pooling_for_mlflows_tables_too(home, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with (
        pooled(home.url, "session") as url,
        open_store(home.settings.changed(database_url=url, goal="pooled")) as store,
    ):
        save(store, toy_records())
        ledger.approve(store, train_attempt(store).proposal)

        assert assets.champions(store) == {"reward": 1}
        assert store.query("select 1 from strop_mlflow.model_versions where name = 'strop.pooled.reward'")


def test_transaction_pooling_is_refused_with_the_remedy(home):
    with pooled(home.url, "transaction") as url, pytest.raises(ServiceError, match="pool_mode = session"):
        open_store(home.settings.changed(database_url=url))
