"""One real stack, started by `strop up` in a home of its own, and shared by these tests in order."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import requests
import yaml

from strop.release import assets, decisions, ledger, schedules, tracking, wording
from strop.release.follow import mlflow_verdicts
from strop.release.verdict import Constraint
from strop.settings import Settings
from strop.store import Store, open_store
from strop_flows.stack import deployments, processes, services
from tests.release.versions import CLEAR_GAIN, promote, propose

GREETING, FAREWELL, NOTICE = (assets.Asset(name, "text") for name in ("greeting", "farewell", "notice"))
LAST = assets.Asset("last", "text")
MARKUP = "<b>bold</b> | [link](#top) *starred*"


@dataclass
class Running:
    store: Store
    printed: dict

    def prefect(self, path, body=None):
        url = f"{self.printed['prefect_url']}/api{path}"
        reply = requests.request("GET" if body is None else "POST", url, json=body, auth=self.sign_in)
        reply.raise_for_status()
        return reply.json()

    def runs(self, **conditions):
        return self.prefect("/flow_runs/filter", {"flow_runs": conditions})

    def run_named(self, name, state):
        def found():
            return [run for run in self.runs(name={"any_": [name]}) if run["state_name"] == state]

        (run,) = eventually(found)
        return run

    @property
    def sign_in(self):
        return self.printed["user"], self.printed["password"]


def eventually(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return found


def command(settings, *arguments):
    result = subprocess.run(
        [sys.executable, "-m", "strop_flows.cli", *arguments, "--json"],
        env=os.environ | {"STROP_HOME": str(settings.home)},
        cwd=settings.home,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("the stack"))
    try:
        with open_store(settings) as store:
            promote(store, GREETING, {"text": b"Hello."})
            evidence = replace(CLEAR_GAIN, constraints=(Constraint("short enough", True, MARKUP),))
            propose(store, GREETING, {"text": b"Hello there."}, evidence=evidence)
            propose(store, FAREWELL, {"text": b"Bye."})
            propose(store, NOTICE, {"text": b"Note."})
            propose(store, LAST, {"text": b"Last."})
            yield Running(store, command(settings, "up"))
    finally:
        services.stop(settings)


def test_up_registers_every_deployment_and_again_changes_nothing(stack):
    defined = yaml.safe_load(deployments.DEFINITIONS.read_text())["deployments"]
    registered = stack.prefect("/deployments/filter", {})

    assert {d["entrypoint"]: [s["schedule"]["cron"] for s in d["schedules"]] for d in registered} == {
        d["entrypoint"]: [s["cron"] for s in d.get("schedules", [])] for d in defined
    }
    assert command(stack.store.settings, "up") == stack.printed


def test_every_server_is_on_loopback_and_wants_its_password(stack):
    started = [
        p for name in services.NAMES for p in processes.find(stack.store.settings, name) if p.is_running()
    ]
    ours = {process.pid for process in started}
    listening = [c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in ours]
    assert len(listening) >= 3
    assert set(listening) == {"127.0.0.1"}

    for url in (
        f"{stack.printed['prefect_url']}/api/admin/version",
        f"{stack.printed['mlflow_url']}/ajax-api/2.0/mlflow/registered-models/search",
        f"{stack.printed['strop_url']}/releases",
    ):
        assert requests.get(url).status_code == requests.get(url, auth=("strop", "wrong")).status_code == 401
    assert (stack.store.settings.home / "stack" / "password").stat().st_mode & 0o077 == 0


def test_another_page_in_a_signed_in_browser_gets_nothing(stack):
    other_page = {"Origin": stack.printed["strop_url"]}
    preflight = other_page | {"Access-Control-Request-Method": "POST"}
    reply = requests.options(f"{stack.printed['prefect_url']}/api/flow_runs/filter", headers=preflight)
    assert "access-control-allow-origin" not in reply.headers

    models = f"{stack.printed['mlflow_url']}/ajax-api/2.0/mlflow/registered-models/search"
    for headers in (other_page, {"Sec-Fetch-Site": "same-site"}):
        assert requests.get(models, headers=headers, auth=stack.sign_in).status_code == 403
    link = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}
    assert requests.get(stack.printed["mlflow_url"], headers=link, auth=stack.sign_in).status_code == 200


def test_runs_made_before_up_are_in_mlflow(stack):
    query = {"experiment_ids": [tracking.experiment_id(stack.store)]}
    reply = requests.post(
        f"{stack.printed['mlflow_url']}/api/2.0/mlflow/runs/search", json=query, auth=stack.sign_in
    )

    assert sum(run["info"]["run_name"].startswith("test") for run in reply.json()["runs"]) == 5


def test_a_decision_made_elsewhere_ends_the_waiting_run(stack):
    stack.run_named("proposal-4", "Suspended")
    decisions.reject(stack.store, 4)

    assert stack.run_named("proposal-4", "Rejected")["state_type"] == "CANCELLED"


def test_one_proposal_is_approved_and_one_rejected_in_the_ui_across_a_worker_restart(stack, browser):
    store, page = stack.store, browser.new_page()
    page.set_default_timeout(120_000)
    # The run's graph is drawn in software, on every frame.
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")

    def decide(proposal, decision, why):
        run = stack.run_named(f"proposal-{proposal}", "Suspended")
        page.goto(f"{stack.printed['prefect_url']}/runs/flow-run/{run['id']}")
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Resume").click()
        form = page.get_by_role("dialog", name="Resume Flow Run")
        form.get_by_role("button", name="Select Decision").click()
        page.get_by_role("option", name=decision).click()
        form.get_by_role("textbox", name="Your name").fill("Tester")
        form.get_by_role("textbox", name="Reason").fill(why)
        shown = form.inner_text(), form.get_by_role("link", name="Compare in MLflow").get_attribute("href")
        form.get_by_role("button", name="Resume").click()
        stack.run_named(f"proposal-{proposal}", {"approve": "Approved", "reject": "Rejected"}[decision])
        return shown

    page.goto(stack.printed["prefect_url"])
    page.locator("input[type=password]").fill(":".join(stack.sign_in))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Dashboard").first.wait_for()
    text, link = decide(2, "approve", "Friendlier.")
    stack.run_named("proposal-3", "Suspended")
    killed = processes.find(store.settings, "worker")
    for process in killed:
        process.kill()
    decide(3, "reject", "Too curt.")
    page.close()

    for expected in ("Candidate, version 2", "Champion, version 1", "+50.0 [+36.1, +63.9]", MARKUP):
        assert expected in text
    assert wording.sentence(ledger.proposal(store, 2)) in text
    assert link.startswith(f"{stack.printed['mlflow_url']}/#/compare-runs")
    assert link.endswith(mlflow_verdicts.comparison_path(store, 2))
    assert set(processes.find(store.settings, "worker")).isdisjoint(killed)
    assert assets.champions(store) == {"greeting": 2}
    assert [
        (e.event, e.asset, e.reason) for e in ledger.history(store) if e.actor == "Tester (in Prefect)"
    ] == [
        ("approval", "greeting", "Friendlier."),
        ("promotion", "greeting", ""),
        ("rejection", "farewell", "Too curt."),
    ]


def test_after_sleeping_through_three_schedules_status_is_stale_until_one_catch_up_run(stack):
    store, hourly = stack.store, stack.prefect("/deployments/name/monitor/hourly")["id"]
    store.query("update schedules set since = now() - interval '4 hours'")
    (warning,) = command(store.settings, "status")["warnings"]
    assert "The monitor is stale" in warning

    asleep, awake = (f"{datetime.now(UTC) - timedelta(hours=hours):%FT%TZ}" for hours in (5, 2))
    stack.prefect(f"/deployments/{hourly}/schedule", {"start_time": asleep, "end_time": awake})

    def states():
        runs = stack.runs(deployment_id={"any_": [hourly]}, expected_start_time={"before_": awake})
        return all(run["end_time"] or run["state_type"] == "CANCELLED" for run in runs) and runs

    assert sorted(run["state_name"] for run in eventually(states)) == ["Completed", "Skipped", "Skipped"]
    assert schedules.warnings(store) == []


def test_the_scheduler_fires_the_nightly_retraining(stack):
    nightly = stack.prefect("/deployments/name/retraining/nightly")["id"]

    def runs(*states):
        return stack.runs(deployment_id={"any_": [nightly]}, state={"type": {"any_": states}})

    stack.prefect(f"/deployments/{nightly}/pause_deployment", {})
    (schedule,) = stack.prefect(f"/deployments/{nightly}/schedules", [{"schedule": {"interval": 6}}])
    stack.prefect(f"/deployments/{nightly}/resume_deployment", {})
    eventually(lambda: runs("PENDING", "RUNNING"))
    stack.prefect(f"/deployments/{nightly}/pause_deployment", {})
    # A run completes, and is then named for its outcome.
    run = eventually(
        lambda: [run for run in runs("COMPLETED", "FAILED", "CRASHED") if run["state_name"] != "Completed"]
    )[0]

    assert (run["state_name"], run["auto_scheduled"], run["created_by"]["id"]) == (
        "Skipped",
        True,
        schedule["id"],
    )
    assert "no pairs or thumbs" in run["state"]["message"]
    assert stack.store.query("select finished from schedules where name = 'retraining'") == [
        {"finished": True}
    ]


def test_down_leaves_no_process_and_keeps_a_decision_made_just_before(stack):
    settings, run = stack.store.settings, stack.run_named("proposal-5", "Suspended")
    stack.prefect(f"/flow_runs/{run['id']}/resume", {"run_input": {"decision": "reject", "who": "Tester"}})
    server = psutil.Process(int((settings.home / "postgres/data/postmaster.pid").read_text().split()[0]))
    started = [server, *server.children(), *(p for n in services.NAMES for p in processes.find(settings, n))]

    assert command(settings, "down")["stopped"] == [*services.NAMES, "postgres"]
    assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert command(settings, "down")["stopped"] == []
    with open_store(settings) as store:
        assert ledger.proposal(store, 5).status == "rejected"
