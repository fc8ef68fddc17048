"""A systemd user unit that runs `strop up` at boot, with the settings that are in force now."""

import os
import sys
from pathlib import Path

import platformdirs

from strop.settings import DEFAULT_HOME, Settings
from strop.store import key

CARRIED = ("STROP_", "PREFECT_API_", "MLFLOW_TRACKING_", "HF_", "OMP_", "XDG_CACHE_HOME", "PATH")
UNIT = """\
[Unit]
Description=strop

[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory={folder}
EnvironmentFile={variables}
ExecStart={strop} up
ExecStop={strop} down
Restart=on-failure
RestartSec=30
TimeoutStartSec=600

[Install]
WantedBy=default.target
"""


def write_unit(settings: Settings) -> Path:
    """The variables may hold secrets, so they go in a private file in the home and not in the unit."""
    carried = {name: value for name, value in os.environ.items() if name.startswith(CARRIED)}
    carried["STROP_HOME"] = str(settings.home)
    variables = settings.folder("stack") / "systemd.env"
    variables.touch(mode=0o600)
    variables.write_text("".join(f"{name}={_quoted(value)}\n" for name, value in carried.items()))
    suffix = "" if settings.home == DEFAULT_HOME.resolve() else f"-{key(settings.home) % 16**6:06x}"
    unit = platformdirs.user_config_path("systemd/user", ensure_exists=True) / f"strop{suffix}.service"
    fields = {
        "folder": Path.cwd(),
        "variables": variables,
        "strop": f"{_quoted(sys.executable)} -P -m strop_flows.cli",
    }
    unit.write_text(UNIT.format(**{name: str(value).replace("%", "%%") for name, value in fields.items()}))
    return unit


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
