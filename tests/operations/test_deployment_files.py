import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from strop.settings import load_settings
from strop_flows.cli import app

ROOT = Path(__file__).parents[2]


def test_the_systemd_unit_is_valid_and_keeps_secrets_out_of_it(strop, store, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("STROP_HOME", str(home := tmp_path / "100% home"))
    monkeypatch.setenv("STROP_STACK__PASSWORD", 'a "long" $ecret')
    unit = Path(strop("up", "--systemd", "--json").json["unit"])
    variables = home / "stack" / "systemd.env"

    assert unit.parent == tmp_path / "config/systemd/user"
    assert "$ecret" not in unit.read_text()
    assert 'STROP_STACK__PASSWORD="a \\"long\\" $ecret"\n' in variables.read_text()
    assert variables.stat().st_mode & 0o077 == 0
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not on PATH")
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr


def test_compose_publishes_only_on_loopback_with_known_settings_and_no_default_secret(monkeypatch):
    services = yaml.safe_load((ROOT / "infra/compose.yaml").read_text())["services"].values()
    variables = [item for service in services for item in service["environment"].items()]
    secrets = [
        value for name, value in variables if any(word in name for word in ("PASSWORD", "TOKEN", "AUTH"))
    ]

    assert {port.partition(":")[0] for service in services for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    assert secrets
    assert all(":?" in value for value in secrets)
    for name, value in variables:
        if name.startswith("STROP_"):
            monkeypatch.setenv(name, "" if value.endswith(":-}") else value)
    assert load_settings().serve.host == "0.0.0.0"


def test_each_entry_point_of_the_mlproject_is_a_command_that_parses():
    from mlflow.projects.utils import load_project

    project = load_project(str(ROOT / "mlflow"))
    for name, function in {"main": "run", "import": "import_", "evaluate": "evaluate"}.items():
        file = {} if name == "main" else {"file": __file__}
        line = project.get_entry_point(name).compute_command(file | {"goal": "two words"}, None)
        command, bound, _ = app.parse_args(shlex.split(line)[1:])
        assert (command.__name__, bound.arguments["options"].goal) == (function, "two words")
