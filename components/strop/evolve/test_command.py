"""Run the user's test command on a version of their file, in a copy, so that their own tree never holds it."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from strop.errors import InputError
from strop.release import git

MAX_BYTES = 10**9
MAX_FILES = 100_000
SECONDS = 1800


def run_tests(command: str, path: Path, content: bytes) -> tuple[int, str]:
    """The exit code and the end of the output. It runs at the repository's root, or else in the file's folder."""
    repo = git.repository(path)
    root = repo or path.parent
    with tempfile.TemporaryDirectory(prefix="strop-") as folder, tempfile.TemporaryFile() as output:
        copy = Path(folder).resolve() / root.name
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = {root / name for name in git.run(root, *listing).split("\0") if name} if repo else set()
        _copy(root, copy, ignored)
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


def _copy(root: Path, copy: Path, ignored: set[Path]) -> None:
    """What git ignores, such as a virtual environment, is linked and not copied."""
    size = files = 0

    def copy_file(source: str, destination: str) -> None:
        nonlocal size, files
        size, files = size + Path(source).stat().st_size, files + 1
        if size > MAX_BYTES or files > MAX_FILES:
            raise InputError(
                f"{root} is too large to copy for the test command: over 1 GB or {MAX_FILES:,} files."
            )
        if Path(source).is_file():
            shutil.copy2(source, destination)

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == ".git" or Path(folder, name) in ignored]

    try:
        shutil.copytree(root, copy, symlinks=True, ignore=left_out, copy_function=copy_file)
    except shutil.Error as error:
        raise InputError(f"Could not copy {root} for the test command: {error.args[0][0][2]}.") from error
    for path in ignored:
        if not ignored.intersection(path.parents):
            (copy / path.relative_to(root)).symlink_to(path)
