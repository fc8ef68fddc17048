"""The user's project as a candidate meets it: a read-only copy, in the sandbox, at the project's own path."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from strop.behaviour import installation, named_paths, run_in_project, users_python
from strop.errors import InputError
from strop.llm import Call
from strop.release import git
from strop.settings.agent import AgentSettings

MAX_BYTES = 10**9
MAX_FILES = 100_000


@dataclass(frozen=True)
class Project:
    root: Path
    copy: Path
    file: Path
    settings: AgentSettings

    def run(self, command: str, source: str, stdin: str = "") -> Call:
        """A shell command, with this source in the file's place."""
        with tempfile.NamedTemporaryFile(dir=self.copy.parent) as candidate:
            Path(candidate.name).write_bytes(source.encode())
            visible = {self.root: self.copy, self.file: Path(candidate.name)}
            variables = {"EVOLVED_FILE": str(self.file), "PYTHONDONTWRITEBYTECODE": "1"}
            variables["PYTEST_ADDOPTS"] = "-o cache_dir=/tmp/pytest-cache"
            return run_in_project(command, self.settings, self.root, visible, variables, stdin)


@contextmanager
def project_of(file: Path, settings: AgentSettings) -> Iterator[Project]:
    """What git ignores, such as a file of secrets, is left out, but for its Python and `agent.visible`."""
    with tempfile.TemporaryDirectory(prefix="strop-") as folder:
        root, copy = root_of(file), Path(folder) / "project"
        copy_project(file, copy)
        for path in (*installation(users_python(root)), *named_paths(settings)):
            if path.is_relative_to(root) and not (place := copy / path.relative_to(root)).exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.mkdir() if path.is_dir() else place.touch()
        yield Project(root, copy, file, settings)


def root_of(file: Path) -> Path:
    return git.repository(file) or file.parent


def copy_project(file: Path, copy: Path) -> list[Path]:
    """Copy the file's repository, or else its folder. Returns what was left out because git ignores it."""
    root = root_of(file)
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = git.run(root, *listing).split("\0") if git.repository(file) else []
    ignored = {root / name for name in names if name}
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
    return [path for path in ignored if not ignored.intersection(path.parents)]
