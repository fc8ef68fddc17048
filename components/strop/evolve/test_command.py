"""Run the user's test command on a version of their file, in a copy, so that their own tree never holds it."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from strop.evolve.code.project import copy_project, project_of, root_of
from strop.evolve.targets.target import Parts, Target
from strop.settings import Settings

SECONDS = 1800


def run_tests(settings: Settings, target: Target, parts: Parts) -> tuple[int | None, str]:
    """The exit code and the end of the output. A program's tests run what a model wrote, so they are sandboxed."""
    command, source = settings.evolve.test_command or "", target.written(parts)
    if not target.is_program:
        return _run_here(command, target.path, source.encode())
    with project_of(target.path, settings.agent) as project:
        done = project.run(command, source)
    return done.exit_code, done.output


def _run_here(command: str, path: Path, content: bytes) -> tuple[int, str]:
    """What git ignores, such as a virtual environment, is linked and not copied."""
    with tempfile.TemporaryDirectory(prefix="strop-") as folder, tempfile.TemporaryFile() as output:
        root = root_of(path)
        copy = Path(folder).resolve() / root.name
        for ignored in copy_project(path, copy):
            (copy / ignored.relative_to(root)).symlink_to(ignored)
        candidate = copy / path.relative_to(root)
        candidate.write_bytes(content)
        env = os.environ | {"EVOLVED_FILE": str(candidate)}
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(
            command, shell=True, cwd=copy, env=env, start_new_session=True, **streams
        ) as process:
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(SECONDS)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        output.seek(max(0, output.seek(0, os.SEEK_END) - 500))
        return process.returncode, output.read().decode(errors="replace").strip()
