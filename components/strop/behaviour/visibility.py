"""What of this machine a sandbox may read: a program's own installation, and the paths that the user names."""

from pathlib import Path

from strop.errors import InputError
from strop.settings.agent import AgentSettings


def named_paths(settings: AgentSettings) -> list[Path]:
    for path in settings.visible:
        if not path.expanduser().exists():
            raise InputError(f"agent.visible names {path}, which does not exist.")
    return [path.expanduser().resolve() for path in settings.visible]


def installation(program: Path) -> list[Path]:
    """The Python installation that holds a program: a virtual environment and its origin, or a whole one."""
    prefix = program.parent.parent
    if not (prefix / "pyvenv.cfg").is_file():
        return [prefix] if prefix != prefix.parent and any(prefix.glob("lib/python*/os.py")) else []
    lines = (line.partition("=") for line in (prefix / "pyvenv.cfg").read_text(encoding="utf-8").splitlines())
    origins = [Path(value.strip(), "python") for name, _, value in lines if name.strip() == "home"]
    origins.append((prefix / "bin" / "python").resolve())
    return [
        prefix,
        *(path for python in origins if python.parent != program.parent for path in installation(python)),
    ]
