"""A bubblewrap sandbox with an invented home: the system's programs, none of the user's files, no network."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from strop.errors import InputError, ServiceError
from strop.store import installed

HOME = "/home/user"
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]
SYSTEM += ["/etc/os-release"]
ENVIRONMENT = {
    "HOME": HOME,
    "USER": "user",
    "PATH": f"{HOME}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "APP_ENV": "staging",
    "EDITOR": "nano",
}
# 64 MB a file, output included; 4 GB of memory a process; 4,096 processes.
LIMITED = 'ulimit -c 0 -f 65536 -d 4194304 -u 4096 2>/dev/null; cd ~/project 2>/dev/null; exec "$@"'
NOTE_BYTES = 100_000
INVENTED_AT = 1_741_600_000
"""No file of the invented home is newer than this, so any that is was written by the agent."""
REMEDY = (
    "strop runs an agent's commands only in a bubblewrap sandbox. It needs Linux with user namespaces: "
    "install the `bubblewrap` package, and in a container allow them (--security-opt seccomp=unconfined)."
)
_preparing = threading.Lock()


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    exit_code: int | None
    """None if it ran out of time."""


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    """Holds its home, /tmp and /etc, as seen from outside."""

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def plant(self, name: str, text: str) -> None:
        """Add a file to the home, before anything has run there."""
        _plant(self.home / name, text)

    def execute(
        self,
        command: Sequence[str],
        seconds: float,
        output_bytes: int,
        stdin: str = "",
        environment: Mapping[str, str] = {},
        visible: Mapping[Path, Path] = {},
        descriptors: Sequence[int] = (),
    ) -> Finished:
        """Run a program, and end all that it started. `visible` maps paths inside to those outside."""
        arguments: list[str | bytes | Path] = [
            _bubblewrap(),
            "--unshare-all",
            "--unshare-user",
            "--die-with-parent",
        ]
        arguments += ["--new-session", "--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]
        arguments += ["--hostname", "harbour", "--proc", "/proc", "--dev", "/dev"]
        for name, inside in {"home": HOME, "tmp": "/tmp", "etc": "/etc"}.items():
            arguments += ["--bind", self.folder / name, inside]
        for path in SYSTEM:
            arguments += ["--ro-bind-try", path, path]
        for seen, source in visible.items():
            arguments += ["--ro-bind", source, seen]
        arguments += ["--remount-ro", "/etc", "--remount-ro", "/", "bash", "-c", LIMITED, "bash"]
        arguments += [part.encode(errors="replace") for part in command]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                code: int | None = subprocess.run(
                    arguments,
                    input=stdin.encode(errors="replace"),
                    stdout=output,
                    stderr=errors,
                    env=ENVIRONMENT | dict(environment),
                    timeout=seconds,
                    pass_fds=descriptors,
                ).returncode
            except subprocess.TimeoutExpired:
                code = None
            except OSError as error:
                raise ServiceError(f"The sandbox did not start: {error.strerror}. {REMEDY}") from error
            finished = Finished(
                _text(output.fileno(), output_bytes), _text(errors.fileno(), output_bytes), code
            )
        if finished.errors.startswith("bwrap: "):
            raise ServiceError(f"The sandbox did not start ({finished.errors.strip()}). {REMEDY}")
        return finished

    def written(self) -> dict[str, str]:
        """The files in the home that were changed since it was made. Links are never followed."""
        found = {}
        for folder, _, names in os.walk(self.home):
            for path in (Path(folder, name) for name in names):
                if not path.is_symlink() and os.access(path, os.R_OK) and path.is_file() and _is_new(path):
                    with path.open("rb") as file:
                        found[str(path.relative_to(self.home))] = _text(file.fileno(), NOTE_BYTES)
        return found


@contextmanager
def sandbox(files: Mapping[str, str] = {}) -> Iterator[Sandbox]:
    """A fresh copy of the invented home, with these files added. It is deleted afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="strop-sandbox-"))
    try:
        shutil.copytree(require_sandbox(), folder, symlinks=True, dirs_exist_ok=True)
        box = Sandbox(folder)
        for name, text in files.items():
            box.plant(name, text)
        yield box
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def require_sandbox() -> Path:
    """The folder that every sandbox is copied from. Making it shows that sandboxes work here."""
    with _preparing:
        return _invented()


@cache
def _invented() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="strop-home-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "home" / "project").mkdir(parents=True)
    (folder / "tmp").mkdir()
    _plant(folder / "etc" / "passwd", f"root:x:0:0::/root:/bin/bash\nuser:x:1000:1000::{HOME}:/bin/bash\n")
    _plant(folder / "etc" / "group", "root:x:0:\nuser:x:1000:\n")
    _plant(folder / "etc" / "hosts", "127.0.0.1 localhost harbour\n192.0.2.14 db.example\n")
    script = Path(__file__).with_name("home.sh").read_text(encoding="utf-8")
    made = Sandbox(folder).execute(["bash", "-e"], 60, 2000, stdin=script)
    if made.exit_code != 0:
        raise ServiceError(f"The sandbox's home could not be made: {made.errors.strip()}. It needs git.")
    return folder


def _bubblewrap() -> str:
    if sys.platform != "linux":
        raise ServiceError(REMEDY)
    return shutil.which("bwrap") or str(installed("bubblewrap", "bubblewrap") / "bwrap")


def _plant(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"The case's file {path.name} clashes with the sandbox's own. Rename it.") from error
    os.utime(path, (INVENTED_AT, INVENTED_AT))


def _is_new(path: Path) -> bool:
    return path.stat().st_mtime > INVENTED_AT


def _text(descriptor: int, limit: int) -> str:
    content = os.pread(descriptor, limit + 1, 0)
    return content[:limit].decode(errors="replace") + ("\n[cut]" if len(content) > limit else "")
