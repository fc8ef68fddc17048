"""A file being read, as a format's reader sees it, and how a reader says that it cannot go on."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from strop.conversations.formats.bodies import NoText
from strop.conversations.formats.cells import Ambiguous, BadRow, UnknownCode, first
from strop.conversations.formats.entry import Entry, Place, Read, SetAside
from strop.conversations.formats.files import Unreadable
from strop.conversations.formats.layout import Layout, pick, quoted, root
from strop.errors import InputError

Row = dict[str, Any]
Rows = Iterator[tuple[Place, Row | Unreadable]]
Need = Literal["labels", "answers", "prompts"]
"""How much a command needs of a row. What it does not need is neither required nor questioned."""
SAME_SLIP = 3


class Unrecognised(InputError):
    """Not a file of conversations or labels at all. In a folder it is passed over."""


@dataclass
class Findings:
    """What reading has shown so far, beside the entries."""

    formats: dict[str, None] = field(default_factory=dict)
    seen: dict[str, Any] = field(default_factory=dict)
    """Each field, with a value that it had."""
    used: set[str] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)
    """Choices that were made for the user."""

    def note(self, row: Row) -> None:
        if not self.seen.keys() >= row.keys():
            self.seen |= {name: v for name, v in row.items() if name not in self.seen and v not in (None, "")}

    @property
    def ignored(self) -> list[str]:
        return [name for name in self.seen if name and name not in self.used]


@dataclass
class Source:
    path: Path
    rows: Callable[[], Rows]
    """Each call reads from the start."""
    layout: Layout
    need: Need
    findings: Findings

    def each(self, read: Callable[[Row, Place], Iterable[Entry]], rows: Rows | None = None) -> Read:
        """Each row's entries, or why it is set aside."""
        slips: Counter[str] = Counter()
        slip: tuple[Place, UnknownCode] | None = None
        count = 0
        for count, (place, row) in enumerate(rows or self.rows(), 1):  # noqa: B007
            if isinstance(row, Unreadable):
                yield SetAside(place.short, row.reason)
                continue
            self.findings.note(row)
            try:
                yield from list(read(row, place))
            except UnknownCode as error:
                slips[error.code] += 1
                slip = slip or (place, error)
                yield SetAside(place.short, str(error))
            except NoText as error:
                yield SetAside(place.short, f"{error}. {self._advice(row, error)}")
            except BadRow as error:
                yield SetAside(place.short, str(error))
            except Ambiguous as error:
                raise self.stop(place, error) from error
            except RecursionError:
                yield SetAside(place.short, "it is nested too deeply")
            except (AttributeError, KeyError, TypeError, IndexError) as error:
                yield SetAside(place.short, f"a field is missing or of the wrong kind ({str(error)[:80]})")
        if slip and (max(slips.values()) >= SAME_SLIP or 1 < slips.total() > count / 5):
            ours = "a, b, tie" if "tie" in slip[1].expected else "up, down"
            codes = ",".join(f"{code}=?" for code, _ in slips.most_common(6))
            cause = f"{slip[1]}, and {slips.total():,} rows are like it. Put {ours} or skip for each ?"
            raise self.stop(slip[0], Ambiguous(cause, "--labels", codes))

    def stop(self, place: Place, why: Ambiguous, kind: type[InputError] = InputError) -> InputError:
        if not why.options or self.need != "labels":
            return kind(f"{place}: {why}.")
        given = [f"{ours}={'+'.join(paths) or 'none'}" for ours, paths in self.layout.columns.items()]
        kept = [c for c in given if not any(o.startswith(c.partition("=")[0] + "=") for o in why.options)]
        words = [word for column in kept for word in ("--column", column)]
        if self.layout.codes and "--labels" not in why.options:
            words += ["--labels", ",".join(map("=".join, self.layout.codes.items()))]
        if self.layout.origin:
            words += ["--origin", self.layout.origin]
        command = shlex.join(["strop", "import", str(self.path), *words, *why.options, "--preview"])
        return kind(f"{place}: {why}. Try: {command}")

    def cell(self, row: Row, ours: str, *names: str) -> Any:
        """What the user's --column says, or else the first of these fields."""
        if (paths := self.layout.columns.get(ours)) is None:
            return first(row, *names)
        self.findings.used.update(map(root, paths))
        found = [value for path in paths if (value := pick(row, path)) not in (None, "")]
        texts = len(found) > 1 and all(isinstance(value, str) for value in found)
        return "\n\n".join(found) if texts else next(iter(found), None)

    def _advice(self, row: Row, error: NoText) -> str:
        holder = next((name for name, value in row.items() if value is error.value), "FIELD")
        path = f"{quoted(holder)}.{quoted(error.inside)}" if error.inside else f"{quoted(holder)}[0]"
        inside, whole = (shlex.quote(f"{error.column}={p}") for p in (path, f"to_string({quoted(holder)})"))
        return f"Name the text, as in --column {inside}, or keep it as JSON with --column {whole}"


class Format(NamedTuple):
    name: str
    recognises: Callable[[Row], Any]
    read: Callable[[Source], Read]
    uses: Collection[str] = ()
    """The fields that it reads."""


def branch(nodes: dict[str, Any], leaf: Any, parent: str) -> Sequence[Any]:
    """The ids from the root of a tree of messages to `leaf`. An edit or a retry starts another branch."""
    path: dict[Any, None] = {}
    while leaf in nodes and leaf not in path:
        path[leaf] = None
        leaf = nodes[leaf].get(parent)
    return list(reversed(path))
