"""What the user says about a file: where its columns are, and what its labels mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from strop.conversations.formats.cells import BadRow, decoded
from strop.conversations.formats.files import column_name
from strop.conversations.records import Origin
from strop.errors import InputError

COLUMNS = (
    *("prompt", "system", "tools", "output", "output_a", "output_b", "preferred", "chosen", "rejected"),
    *("candidates", "score", "score_a", "score_b", "thumb", "comment", "elo", "enabled", "checks"),
    *("group", "agent", "rater", "origin", "source", "user", "time"),
)
CODES = ("a", "b", "tie", "up", "down", "skip")
NONE = "none"
NEXT_COLUMN = re.compile(r",(?=\s*[\w -]+=(?!=)|\s*$)")
PLUS = re.compile(r"""(?:"[^"]*"|'[^']*'|`[^`]*`|[^+])+""")


@dataclass(frozen=True)
class Layout:
    """How a file differs from strop's own columns and labels."""

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The file's columns or paths for each of ours. Several are joined for a text, or are several raters."""
    codes: Mapping[str, str] = field(default_factory=dict)
    origin: Origin | None = None
    """Who made the labels, for rows that do not say. None leaves it to the format."""
    scale: tuple[float, float] | None = None
    """The worst score and the best."""

    @classmethod
    def parse(
        cls, columns: Sequence[str] = (), labels: str = "", origin: Origin | None = None, scale: str = ""
    ) -> "Layout":
        """From `prompt=instruction+input`, `1=a,2=b,0=tie` and `1-5`."""
        mapped = {}
        for part in filter(str.strip, (part for each in columns for part in NEXT_COLUMN.split(each))):
            ours, _, theirs = part.partition("=")
            if column_name(ours) not in COLUMNS or not theirs.strip():
                raise InputError(f"--column {part}: the left of = should be one of {', '.join(COLUMNS)}.")
            paths = tuple(path.strip() for path in PLUS.findall(theirs))
            mapped[column_name(ours)] = () if paths == (NONE,) else paths
        codes = {}
        for part in filter(str.strip, labels.split(",")):
            theirs, _, ours = map(column_name, part.rpartition("="))
            if not theirs or ours not in CODES:
                raise InputError(f"--labels {part}: the right of = should be one of {', '.join(CODES)}.")
            codes[theirs] = ours
        return cls(mapped, codes, origin, _scale(scale) if scale else None)


def pick(row: Mapping[str, Any], path: str) -> Any:
    """A column by its name or, failing that, whatever a JMESPath expression finds in the row."""
    if (name := column_name(path)) in row:
        return row[name]
    expression = _compiled(path)
    try:
        return expression and expression.search(_Fields(row))
    except ValueError as error:
        raise BadRow(f"{path} does not fit it: {str(error)[:200]}") from error


def root(path: str) -> str:
    """The column that a path starts from."""
    found = re.search(r'"([^"]+)"|(\w+)(?![\w(])', path)
    return column_name(found[1] or found[2]) if found else ""


def quoted(name: str) -> str:
    """A field's name as a step of a path."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f'"{name}"'


class _Fields(dict[str, Any]):
    """A row whose columns are found in any letter case, and whose JSON cells can be stepped into."""

    def get(self, name: str, default: Any = None) -> Any:
        return decoded(super().get(column_name(name), default))


@cache
def _compiled(path: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(path)
    except ValueError:
        return None


def _scale(spelled: str) -> tuple[float, float]:
    found = re.fullmatch(
        r"\s*(-?\d{1,15}(?:\.\d+)?)\s*(?:-|–|\.\.|to|,|:)\s*(-?\d{1,15}(?:\.\d+)?)\s*", spelled
    )
    if not found or float(found[1]) == float(found[2]):
        raise InputError(f"--scale {spelled}: give the worst score and the best, as in --scale 1-5.")
    return float(found[1]), float(found[2])
