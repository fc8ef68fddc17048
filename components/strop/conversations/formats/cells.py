"""Read one cell as a text, a number, a thumb or a preference."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from strop.conversations.formats.files import column_name
from strop.conversations.records import Preferred

SLOTS: dict[str, Preferred] = {
    **{stem + "a": "a" for stem in ("", "model_", "output_", "response_", "answer_")},
    **{stem + "b": "b" for stem in ("", "model_", "output_", "response_", "answer_")},
    **dict.fromkeys(("left", "first"), "a"),
    **dict.fromkeys(("right", "second"), "b"),
    **dict.fromkeys(("tie", "draw", "equal", "same", "both", "neither", "both_bad", "tie_(bothbad)"), "tie"),
}
THUMBS = {
    **dict.fromkeys(
        ("up", "thumbs_up", "thumb_up", "true", "yes", "y", "good", "like", "1", "+1", "👍"), True
    ),
    **dict.fromkeys(
        ("down", "thumbs_down", "thumb_down", "false", "no", "n", "bad", "dislike", "0", "👎"), False
    ),
    column_name("-1"): False,
}
NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null", "none", "-")


class BadRow(ValueError):
    """This row is set aside, and the rest go on."""


class Ambiguous(ValueError):
    """The file could mean two things, so none of it is stored."""


def blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def text(value: Any) -> str:
    """`true` and `42` are answers like any other."""
    if isinstance(value, str):
        return value
    return (
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, bool | list | dict)
        else str(value)
    )


def code(value: Any, codes: Mapping[str, str]) -> str:
    """A label in its plain spelling, after the user's own codes."""
    spelled = column_name(text(value)).removesuffix(".0")
    return codes.get(spelled, spelled)


def number(value: Any, column: str) -> float | None:
    if blank(value) or (isinstance(value, str) and value.strip().lower() in NO_NUMBER):
        return None
    try:
        result = float(value)
    except (ValueError, TypeError, OverflowError):
        result = _spelled_number(unicodedata.normalize("NFKC", text(value)).strip(), column)
    if not math.isfinite(result):
        raise BadRow(f"{column} is {value}, which is not a finite number")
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
    if blank(value):
        return None
    spelled = code(value, codes)
    if spelled in THUMBS:
        return THUMBS[spelled]
    if spelled.isdecimal():
        raise Ambiguous(
            f"{column} is {spelled}, which is no thumb. Use --column score=… or --labels 1=up,2=down"
        )
    raise BadRow(f"{column} is {text(value)[:40]!r}; expected up or down")


def preferred(value: Any, codes: Mapping[str, str]) -> Preferred:
    spelled = code(value, codes)
    if spelled in SLOTS:
        return SLOTS[spelled]
    if re.fullmatch(r"_?\d+|true|false", spelled):
        raise Ambiguous(
            f"preferred is {text(value)}, and such codes are ambiguous. Say which is meant, as in "
            "--labels 1=a,2=b,0=tie or --labels 0=a,1=b"
        )
    raise BadRow(f"preferred is {text(value)[:40]!r}; expected a, b or tie")
