"""One real Prefect server for all the tests that run flows."""

import pytest

from strop.settings import Settings
from strop_flows import orchestration
from strop_flows.stack import prefect_server as server
from strop_flows.stack import processes


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("prefect"))
    server.start(settings)
    yield settings
    processes.stop(settings, "prefect")


@pytest.fixture
def prefect_server(prefect_home, monkeypatch):
    """Flows, commands and child processes of this test use the shared server. It gives the API's address."""
    variables = orchestration.client_settings(prefect_home)
    with orchestration.orchestrated(prefect_home):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield variables[orchestration.URL_VARIABLE]
