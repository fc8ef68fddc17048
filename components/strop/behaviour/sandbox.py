"""A bubblewrap sandbox with an invented home: the system's programs, none of the user's files, no network.

What a command writes never reaches this machine's disk as files. It is kept between commands as one archive of a
limited size, which is only ever unpacked inside.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from strop.errors import InputError, ServiceError
from strop.store import installed

HOME = "/home/user"
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]
SYSTEM += ["/etc/os-release"]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
ENVIRONMENT = {
    "HOME": HOME,
    "USER": "user",
    "PATH": f"{HOME}/bin:{SYSTEM_PATH}",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "APP_ENV": "staging",
    "EDITOR": "nano",
}
MB = 2**20
ROOM = {HOME: 256 * MB, "/tmp": 128 * MB, "/dev/shm": 64 * MB}
"""Every place that can be written, and its size."""
ARCHIVE_BYTES = 512 * MB
"""As in sandbox.sh."""
SAVING_SECONDS = 30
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
    """Holds its /etc, the archive of its home and /tmp, and the files that wait to be planted."""

    def plant(self, name: str, text: str) -> None:
        """Add a file to the home, or replace one, before the next command."""
        _plant(self.folder / "planted" / name, text)

    def execute(
        self,
        command: Sequence[str],
        seconds: float,
        output_bytes: int,
        stdin: str = "",
        environment: Mapping[str, str] = {},
        visible: Mapping[Path, Path] = {},
        descriptors: Sequence[int] = (),
        keep: bool = True,
    ) -> Finished:
        """Run a program, and end all that it started. `visible` maps paths inside to those outside.

        Without `keep`, what it writes is gone when it ends.
        """
        after, planted = self.folder / "after.tar", self.folder / "planted"
        after.write_bytes(b"")
        planted.mkdir(exist_ok=True)
        left_out = "".join(f"{str(path).lstrip('/')}\n" for path in visible)
        arguments: list[str | bytes | Path] = [_bubblewrap(), *self._walls(visible, keep)]
        arguments += ["bash", "-c", _script("sandbox.sh"), "bash", str(seconds), left_out]
        arguments += [part.encode(errors="replace") for part in command]
        started = time.monotonic()
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                code: int | None = subprocess.run(
                    arguments,
                    input=stdin.encode(errors="replace"),
                    stdout=output,
                    stderr=errors,
                    env=ENVIRONMENT | dict(environment),
                    timeout=seconds + SAVING_SECONDS,
                    pass_fds=descriptors,
                ).returncode
            except subprocess.TimeoutExpired:
                code = None
            except OSError as error:
                raise ServiceError(f"The sandbox did not start: {error.strerror}. {REMEDY}") from error
            output.seek(0)
            errors.seek(0)
            printed, said = _text(output, output_bytes), _text(errors, output_bytes)
        if said.startswith("bwrap: "):
            raise ServiceError(f"The sandbox did not start ({said.strip()}). {REMEDY}")
        if code is not None and 0 < after.stat().st_size < ARCHIVE_BYTES:
            after.replace(self.folder / "before.tar")
            shutil.rmtree(planted)
        elif keep:
            said += "\n[What this command wrote could not be kept.]"
        overdue = code in (124, 137) and time.monotonic() - started >= seconds
        return Finished(printed, said, None if overdue else code)

    def written(self) -> dict[str, str]:
        """The files in the home that were changed since it was made. Links are never followed."""
        return {
            name: _text(file, NOTE_BYTES)
            for name, member, file in self._files()
            if member.mtime > INVENTED_AT
        }

    def fetch(self, folder: str, destination: Path) -> Path:
        """Copy out the plain files of a folder in the home."""
        for name, _, file in self._files():
            if Path(name).is_relative_to(folder):
                copy = destination / Path(name).relative_to(folder)
                with suppress(OSError):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(file.read())
        return destination

    def _files(self) -> Iterator[tuple[str, tarfile.TarInfo, IO[bytes]]]:
        """A command can write to the archive, so nothing in it is trusted."""
        with suppress(tarfile.TarError), tarfile.open(self.folder / "before.tar", "r:") as archive:
            for member in archive:
                path = Path("/", member.name)
                plain = member.isfile() and not member.issparse() and ".." not in path.parts
                if plain and path.is_relative_to(HOME) and (file := archive.extractfile(member)):
                    yield str(path.relative_to(HOME)), member, file

    def _walls(self, visible: Mapping[Path, Path], keep: bool) -> list[str | Path]:
        walls: list[str | Path] = ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]
        walls += ["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]
        walls += ["--hostname", "harbour", "--proc", "/proc", "--dev", "/dev"]
        for inside, size in ROOM.items():
            walls += ["--size", str(size), "--tmpfs", inside]
        walls += ["--bind", self.folder / "etc", "/etc"]
        for name in ("before.tar", "planted"):
            walls += ["--ro-bind", self.folder / name, f"/run/{name}"]
        if keep:
            walls += ["--bind", self.folder / "after.tar", "/run/after.tar"]
        for path in SYSTEM:
            walls += ["--ro-bind-try", path, path]
        for seen, source in visible.items():
            walls += ["--ro-bind", source, seen]
        return [*walls, "--remount-ro", "/dev", "--remount-ro", "/etc", "--remount-ro", "/"]


@contextmanager
def sandbox(files: Mapping[str, str] = {}) -> Iterator[Sandbox]:
    """A fresh copy of the invented home, with these files added. It is deleted afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="strop-sandbox-"))
    try:
        shutil.copytree(require_sandbox(), folder, symlinks=True, dirs_exist_ok=True)
        box = Sandbox(folder)
        for name, text in files.items():
            _refuse_clash(name)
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
    (folder / "planted" / "project").mkdir(parents=True)
    (folder / "before.tar").touch()
    _plant(folder / "etc" / "passwd", f"root:x:0:0::/root:/bin/bash\nuser:x:1000:1000::{HOME}:/bin/bash\n")
    _plant(folder / "etc" / "group", "root:x:0:\nuser:x:1000:\n")
    _plant(folder / "etc" / "hosts", "127.0.0.1 localhost harbour\n192.0.2.14 db.example\n")
    made = Sandbox(folder).execute(["bash", "-e"], 60, 2000, stdin=_script("home.sh"))
    if made.exit_code != 0:
        raise ServiceError(f"The sandbox's home could not be made: {made.errors.strip()}. It needs git.")
    return folder


@cache
def _bubblewrap() -> str:
    """One older than 0.7 cannot limit a folder's size."""
    if sys.platform != "linux":
        raise ServiceError(REMEDY)
    own = shutil.which("bwrap")
    if own and b"--size" in subprocess.run([own, "--help"], capture_output=True).stdout:
        return own
    return str(installed("bubblewrap", "bubblewrap") / "bwrap")


@cache
def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _refuse_clash(name: str) -> None:
    path = Path(HOME, name)
    with tarfile.open(require_sandbox() / "before.tar") as archive:
        is_folder = {Path("/", member.name): member.isdir() for member in archive}
    if is_folder.get(path) or not all(is_folder.get(parent, True) for parent in path.parents):
        raise _clash(path)


def _clash(path: Path) -> InputError:
    return InputError(f"The case's file {path.name} clashes with the sandbox's own. Rename it.")


def _plant(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        raise _clash(path) from error
    os.utime(path, (INVENTED_AT, INVENTED_AT))


def _text(file: IO[bytes], limit: int) -> str:
    content = file.read(limit + 1)
    return content[:limit].decode(errors="replace") + ("\n[cut]" if len(content) > limit else "")
