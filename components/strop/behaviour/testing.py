"""The user's tests, run in a sandbox with the user's Python."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.behaviour.sandbox import SYSTEM_PATH, Sandbox, sandbox
from strop.behaviour.visibility import installation, named_paths
from strop.llm import Call
from strop.settings.agent import AgentSettings

READ_BYTES, SHOWN = 5_000_000, 1500


def with_tests(run: Run, box: Sandbox, case: Case, settings: AgentSettings) -> Run:
    """The finished run, with the result of its case's test. The test's files go in only now, out of its reach."""
    if not case.test:
        return run
    for name, text in case.test_files.items():
        box.plant(name, text)
    done = _run_as_user(box, case.test, settings)
    return replace(run, test=replace(done, output=done.output[-SHOWN:]))


def run_in_project(
    command: str,
    settings: AgentSettings,
    project: Path,
    visible: Mapping[Path, Path],
    environment: Mapping[str, str],
    stdin: str,
) -> Call:
    """In a sandbox of its own, where `visible` maps each path inside to what is seen there, read-only."""
    with sandbox() as box:
        return _run_as_user(box, command, settings, project, visible, environment, stdin)


def _run_as_user(
    box: Sandbox,
    command: str,
    settings: AgentSettings,
    project: Path | None = None,
    visible: Mapping[Path, Path] = {},
    environment: Mapping[str, str] = {},
    stdin: str = "",
) -> Call:
    """A shell command's exit code and its output, or the end of that if it failed. Out of time, it has no code.

    Its Python is the project's virtual environment, or else the one on PATH. Nothing in the sandbox's home, where
    an agent could leave a program of its own, is on its PATH.
    """
    python = users_python(project)
    seen = {path: path for path in (*installation(python), *named_paths(settings))}
    variables = {"PATH": f"{python.parent}:{SYSTEM_PATH}", "PYTHONNOUSERSITE": "1", **environment}
    # A folder must be in place before what lies inside it.
    mounts = dict(sorted({**seen, **visible}.items(), key=lambda item: len(item[0].parts)))
    script = ["/bin/bash", "-c", f'cd "$0" || exit; exec 2>&1\n{command}', str(project or ".")]
    done = box.execute(script, settings.test_seconds, READ_BYTES, stdin, variables, mounts, keep=False)
    output = (done.output + done.errors).strip()
    output = output[-SHOWN:] if done.exit_code else output
    if done.exit_code is None:
        output = f"It was stopped after {settings.test_seconds:g} s, which is agent.test_seconds."
    return Call("test", {"command": command}, output, done.exit_code, done.exit_code != 0)


def users_python(project: Path | None) -> Path:
    own = [project / name / "bin" for name in (".venv", "venv") if project]
    found = shutil.which("python3", path=os.pathsep.join([*map(str, own), os.environ.get("PATH", "")]))
    # A shim, such as pyenv's, starts nothing inside the sandbox.
    return Path(found) if found and installation(Path(found)) else Path(sys.executable)
