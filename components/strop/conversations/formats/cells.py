"""Read one cell as a text, a number, a time, a thumb or a preference."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from strop.conversations.formats.files import Typed, column_name
from strop.conversations.records import Preferred

SLOTS: dict[str, Preferred] = {
    **dict.fromkeys(("a", "left", "first", "a>b", "a>>b"), "a"),
    **dict.fromkeys(("b", "right", "second", "b>a", "b>>a"), "b"),
    **dict.fromkeys(("tie", "draw", "equal", "same", "both", "neither", "a=b"), "tie"),
    **dict.fromkeys(("both_bad", "both_good", "bothbad", "tie_(bothbad)", "tie_(inconsistent)"), "tie"),
}
# What stands around the side in `model_a` or `Response B is slightly better`.
AROUND_SLOT = re.compile(
    r"^(?:model|output|response|answer|completion|option|assistant)_?"
    r"|(?:_is)?(?:_(?:much|slightly|clearly|significantly))?_?(?:better|wins|vote)$"
)
THUMBS = {
    **dict.fromkeys(
        ("up", "thumbs_up", "thumb_up", "true", "yes", "y", "good", "like", "1", "+1", "👍"), True
    ),
    **dict.fromkeys(
        ("down", "thumbs_down", "thumb_down", "false", "no", "n", "bad", "dislike", "0", "👎"), False
    ),
    **dict.fromkeys(("thumbsup", "positive", "liked", "upvote", "helpful", "correct"), True),
    **dict.fromkeys(("thumbsdown", "negative", "disliked", "downvote", "unhelpful", "incorrect"), False),
    column_name("-1"): False,
}
NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null", "none", "-")
NO_LABEL = (*NO_NUMBER, "_", "skip", "skipped")
MAX_NUMBER = 1e15


class BadRow(ValueError):
    """This row is set aside, and the rest go on."""


class UnknownCode(BadRow):
    """One is a slip. Many are a spelling that the user must explain."""

    def __init__(self, column: str, value: Any, expected: str) -> None:
        self.code, self.expected = text(value)[:40], expected
        super().__init__(f"{column} is {self.code!r}; expected {expected}")


class Ambiguous(ValueError):
    """The file could mean two things, so none of it is stored."""

    def __init__(self, cause: str, *options: str) -> None:
        super().__init__(cause)
        self.options = options
        """What might settle it, as words of a command."""


def blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """The first of these fields that holds something."""
    for name in names:
        if (value := fields.get(name)) is not None and value != "":
            return value
    return None


def text(value: Any) -> str:
    """`true`, `42` and `1.50` are answers like any other."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.typed if isinstance(value, Typed) else str(value)


def name(value: Any) -> str:
    return "" if blank(value) else text(value).strip()


def decoded(value: Any) -> Any:
    """A table holds a list or an object in a cell as JSON or, from pandas, as Python."""
    if not isinstance(value, str) or not value[:9].lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        if not re.match(r"[\[{\s]+'", value[:99]):
            return value
    try:
        # NumPy leaves out the commas between the items of an array.
        found = ast.literal_eval(re.sub(r"(?<=['\"}])\n +(?=['\"{])", ", ", value.strip()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
    return found if isinstance(found, list | dict) else value


def time(value: Any) -> datetime | None:
    """From ISO 8601, or seconds, milliseconds or nanoseconds since 1970. UTC unless it says."""
    if not value:
        return None
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value if value.tzinfo else value.replace(tzinfo=UTC)
        seconds = float(value)
        unit = next((unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= seconds / unit < 1e10), None)
    except (ValueError, TypeError, OverflowError):
        return None
    return datetime.fromtimestamp(seconds / unit, UTC) if unit else None


def code(value: Any, codes: Mapping[str, str]) -> str:
    """A label in its plain spelling, after the user's own codes."""
    spelled = column_name(text(value)[:200]).removesuffix(".0")
    return codes.get(spelled, spelled)


def number(value: Any, column: str) -> float | None:
    if blank(value) or (isinstance(value, str) and value.strip().lower() in NO_NUMBER):
        return None
    try:
        result = float(value)
    except (ValueError, TypeError, OverflowError):
        result = _spelled_number(unicodedata.normalize("NFKC", text(value)).strip(), column)
    if not math.isfinite(result):
        raise BadRow(f"{column} is {text(value)[:40]}, which is not a finite number")
    if abs(result) > MAX_NUMBER:
        raise BadRow(f"{column} is {result:g}, and the limit is ±{MAX_NUMBER:g}")
    return result


def _spelled_number(spelled: str, column: str) -> float:
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", spelled):
        plain, decimal = spelled.replace(",", ""), spelled.replace(",", ".")
        raise Ambiguous(
            f"{column} is {spelled}, which could be {plain} or {decimal}. Write it as one of those"
        )
    try:
        value = float(spelled.replace(",", ".").replace("−", "-").removesuffix("%"))
    except ValueError:
        raise BadRow(f"{column} is {spelled[:40]!r}, which is not a number") from None
    return value / 100 if spelled.endswith("%") else value


def thumb(value: Any, column: str, codes: Mapping[str, str]) -> bool | None:
    if blank(value) or (spelled := code(value, codes)) in NO_LABEL:
        return None
    if spelled in THUMBS:
        return THUMBS[spelled]
    if re.fullmatch(r"_?[\d.]+", spelled):
        raise Ambiguous(
            f"{column} is {text(value)[:40]}, which is no thumb. If these are two codes, add "
            "--labels 1=up,2=down",
            *("--column", f"score={column}"),
        )
    raise UnknownCode(column, value, "up or down")


def preferred(value: Any, codes: Mapping[str, str]) -> Preferred | None:
    if blank(value) or (spelled := code(value, codes)) in NO_LABEL:
        return None
    if slot := SLOTS.get(spelled) or SLOTS.get(AROUND_SLOT.sub("", spelled)):
        return slot
    if re.fullmatch(r"_?\d+|true|false", spelled):
        raise Ambiguous(
            f"preferred is {text(value)[:40]}, and data sets disagree on what such codes mean. Say which is "
            "meant, as in --labels 1=a,2=b,0=tie or --labels 0=a,1=b"
        )
    raise UnknownCode("preferred", value, "a, b or tie")


def unquoted(value: Any) -> Any:
    """Some logs write a text as JSON, and some do that twice."""
    while isinstance(value, str) and value[:1] == '"' == value[-1:]:
        try:
            value = json.loads(value)
        except ValueError:
            break
    return value
