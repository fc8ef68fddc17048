import asyncio
import json
import socket
import subprocess
import sys
import time
import warnings

import pytest
import requests
from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import LogFilter
from prefect.runtime import flow_run

from strop.errors import ServiceError
from strop.settings import Settings
from strop.web.credentials import password
from strop_flows.orchestration import check, orchestrated
from strop_flows.stack import addresses

FAILING_COMMAND = """
import sys
from prefect import flow, task
from strop.errors import InputError
from strop.settings import load_settings
from strop_flows.cli import app, main
from strop_flows.orchestration import orchestrated

@flow(name="two-hundred")
def steps():
    step = task(lambda: object(), name="step")
    for _ in range(200):
        step()
    raise InputError("Row 3 is empty.")

@app.command
def fail():
    with orchestrated(load_settings()):
        steps()

sys.exit(main(["fail"]))
"""


def test_a_failing_flow_prints_one_message_and_loses_no_task_record(store, prefect_server, prefect_home):
    result = subprocess.run([sys.executable, "-c", FAILING_COMMAND], capture_output=True, text=True)

    assert (result.returncode, result.stdout, result.stderr) == (2, "", "strop: Row 3 is empty.\n")
    query = {
        "flows": {"name": {"any_": ["two-hundred"]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
    }
    sign_in = (addresses.USER, password(prefect_home))
    deadline = time.monotonic() + 60
    while (
        count := requests.post(f"{prefect_server}/task_runs/count", json=query, auth=sign_in).json()
    ) < 200:
        assert time.monotonic() < deadline, f"only {count} task runs were recorded"
        time.sleep(0.2)
    written = [json.loads(file.read_text()) for file in (prefect_home.home / "prefect" / "storage").iterdir()]
    assert {"__exc_type__": "strop.errors.InputError", "message": "Row 3 is empty."} in written
    assert all("__exc_type__" in result for result in written)


def test_records_are_drained_inside_an_event_loop_too(store, prefect_server):
    @flow(name="in-a-loop")
    def speak():
        get_run_logger().info("the last word")
        return flow_run.id

    async def command():
        with orchestrated(store.settings):
            return speak()

    with warnings.catch_warnings(record=True, action="always") as caught:
        run_id = asyncio.run(command())
    with get_client(sync_client=True) as client:
        logs = client.read_logs(LogFilter(flow_run_id={"any_": [run_id]}))
    assert "the last word" in [log.message for log in logs]
    assert not [warning for warning in caught if "never awaited" in str(warning.message)]


def test_a_wrong_password_for_the_users_server_names_the_variable(store, prefect_server, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "strop:wrong")
    with pytest.raises(ServiceError, match=r"401.*PREFECT_API_AUTH_STRING"):
        check(store.settings)


def test_a_users_server_that_is_down_is_not_replaced_by_another(store, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}/api")
        with pytest.raises(ServiceError, match="No Prefect server answers"):
            check(store.settings)
    assert not (store.settings.home / "prefect").exists()


def port_of(listener):
    with listener:
        return listener.getsockname()[1]


def test_a_home_keeps_its_port_and_a_second_home_gets_another(tmp_path):
    first, second = Settings(home=tmp_path / "first"), Settings(home=tmp_path / "second")
    with addresses.listen(first, "prefect") as listener:
        host, port = listener.getsockname()
        other = port_of(addresses.listen(second, "prefect", liked=port))

    assert host == "127.0.0.1"
    assert other != port
    assert port_of(addresses.listen(first, "prefect")) == port
    assert port_of(addresses.listen(second, "prefect", liked=port)) == other


def test_a_port_that_the_user_set_is_never_swapped_for_another(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ServiceError, match="already in use"):
        addresses.listen(Settings(home=tmp_path), "mlflow", required=taken.getsockname()[1])
