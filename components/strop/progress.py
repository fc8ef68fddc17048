"""A progress bar for long work, on standard error and only in a terminal."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    quiet = not console.is_terminal or total == 1
    yield from items if quiet else track(items, description, total, console=console, transient=True)


class FileProgress:
    """A bar for each file in turn, by the bytes that have been read of it."""

    def __init__(self, verb: str) -> None:
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True)
        columns = (bars.BarColumn(), bars.DownloadColumn(), bars.TimeRemainingColumn())
        name = bars.TextColumn("{task.description}", markup=False)
        self.bar = bars.Progress(
            name, *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self.verb, self.task = verb, self.bar.add_task(verb, total=None)

    def watch(self, file: BinaryIO, path: Path) -> BinaryIO:
        """The file to read in its place."""
        if self.bar.disable:
            return file
        self.bar.reset(self.task, description=f"{self.verb} {path.name}")
        return self.bar.wrap_file(file, path.stat().st_size, task_id=self.task)

    def __enter__(self) -> "FileProgress":
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if not self.bar.disable:
            self.bar.stop()
