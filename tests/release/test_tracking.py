import json
import subprocess
import sys
from urllib.parse import parse_qs

import mlflow
import pytest

from strop.release import assets, decisions, gate, ledger, mlflow_schema, texts, tracking, wording
from strop.release.assets import POLICY
from strop.release.follow import mlflow_repair, mlflow_verdicts
from strop.release.verdict import Evidence
from tests.release.versions import CLEAR_GAIN, promote, propose

MODEL = "strop.default.policy"
CLOSER = Evidence(candidate=[1] * 95 + [0] * 5, incumbent=[1] * 70 + [0] * 30, groups=range(100))


def aliased(store, name=MODEL):
    found = tracking.connect(store).get_registered_model(name).aliases.get("champion")
    return found and int(found)


def statuses(store):
    client = tracking.connect(store)
    found = client.search_model_versions(f"name = '{MODEL}'")
    return {int(version.version): version.tags["status"] for version in found}


@pytest.mark.parametrize("comment", ["'3.0.0'", "null"])
def test_tables_from_an_earlier_mlflow_or_without_their_comment_keep_their_runs(store, comment):
    with tracking.run(store, "kept") as run_id:
        pass
    store.query(f"comment on schema {mlflow_schema.SCHEMA} is {comment}")
    mlflow.set_tracking_uri(None)
    assert tracking.connect(store).get_run(run_id).info.run_name == "kept"
    (row,) = store.query(
        "select obj_description(to_regnamespace(%s), 'pg_namespace')", [mlflow_schema.SCHEMA]
    )
    assert row["obj_description"] == mlflow.__version__


def test_the_comparison_holds_only_the_gates_figures_for_both_sides(store):
    promote(store, POLICY, {"f": b"one"})
    attempt = propose(store, POLICY, {"f": b"two"}, evidence=CLOSER)
    decisions.reconcile(store)

    client, path = tracking.connect(store), mlflow_verdicts.comparison_path(store, 2)
    runs = [client.get_run(run) for run in json.loads(parse_qs(path.partition("?")[2])["runs"][0])]
    assert {run.info.run_name: run.data.metrics["score"] for run in runs} == {
        "candidate, version 2": 0.95,
        "champion, version 1": 0.7,
    }
    assert runs[0].data.metrics["lead_low"] == attempt.verdict.lead.low
    made = client.get_run(assets.version(store, "policy", 2).run_id).data
    assert (made.metrics["_gate_lead"], made.metrics["_gate_incumbent"]) == (0.25, 0.7)
    description = made.tags["mlflow.note.content"]
    assert wording.sentence(ledger.proposal(store, 2)) in description
    assert path in description
    assert "/proposals/2" in description


def test_each_version_is_marked_with_what_became_of_it(store):
    for content in (b"one", b"two", b"three"):
        decisions.approve(store, propose(store, POLICY, {"f": content}).proposal)
    decisions.rollback(store, "policy")
    decisions.reject(store, propose(store, POLICY, {"f": b"four"}).proposal)
    propose(store, POLICY, {"f": b"five"}, evidence=Evidence([0, 1] * 20, [1, 0] * 20, range(40)))
    propose(store, POLICY, {"f": b"six"})
    decisions.reconcile(store)

    expected = ["earlier champion", "champion", "rolled back", "rejected", "not proposed", "pending"]
    assert statuses(store) == dict(enumerate(expected, 1))


def test_a_deleted_model_comes_back_with_its_numbers_and_holds_up_no_other_goal(store):
    other = store.changed(goal="other")
    for scoped, content in ((store, b"one"), (store, b"two"), (other, b"one")):
        promote(scoped, POLICY, {"f": content})
    tracking.connect(store).delete_registered_model(MODEL)
    decisions.reconcile(store)

    assert (aliased(store), aliased(store, "strop.other.policy")) == (2, 1)
    assert statuses(store) == {1: "earlier champion", 2: "champion"}


def test_a_deleted_experiment_stops_no_run(store):
    promote(store, POLICY, {"f": b"one"})
    tracking.connect(store).delete_experiment(tracking.experiment_id(store))

    assert (
        decisions.approve(store, propose(store, POLICY, {"f": b"two"}).proposal).version
        == aliased(store)
        == 2
    )


def test_doctor_moves_an_alias_off_a_rolled_back_version(store, strop):
    for content in (b"one", b"two"):
        promote(store, POLICY, {"f": content})
    decisions.rollback(store, "policy")
    tracking.connect(store).set_registered_model_alias(MODEL, "champion", "2")
    strop("doctor")

    assert aliased(store) == 1


def test_a_text_that_mlflow_lost_altogether_is_put_back_from_postgres(store):

    with tracking.run(store, "test") as run_id:
        version = texts.register_text(store, "greeting", "Be kind.", "Be.", run_id, None, {})
    decisions.approve(store, gate.submit(store, version, None, CLEAR_GAIN).proposal)
    store.query("truncate strop_mlflow.runs, strop_mlflow.registered_models cascade")
    mlflow_repair.repair(store)

    client = tracking.connect(store)
    assert (
        client.get_prompt_version_by_alias("strop.default.greeting.prompt", "champion").template == "Be kind."
    )
    restored = client.get_model_version_by_alias("strop.default.greeting", "champion")
    assert restored.tags["status"] == "champion"
    assert client.list_artifacts(restored.run_id, "asset")


KILLED = """
import os
from strop.release import tracking
from strop.settings import load_settings
from strop.store import open_store
with tracking.run(open_store(load_settings()), "killed"):
    os.kill(os.getpid(), 9)"""


def test_a_killed_run_is_ended_and_a_live_one_is_left(store):
    with tracking.run(store, "live"):
        assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
        mlflow_repair.repair(store)
        runs = tracking.connect(store).search_runs([tracking.experiment_id(store)])

    assert {run.info.run_name: run.info.status for run in runs} == {"live": "RUNNING", "killed": "KILLED"}
