"""Turn a file's row into records: a pair, a rated output or a candidate set."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast, get_args

from strop.conversations.formats import cells
from strop.conversations.formats.cells import Ambiguous, BadRow, blank
from strop.conversations.formats.files import Unreadable, column_name, scan_rows
from strop.conversations.records import Origin, Output, Prompt, Record
from strop.errors import InputError
from strop.llm import content_text
from strop.scoring import Check, parse_checks

UNRATED_ELO = 750
# strop's columns, each with the other names it is found under.
COLUMNS = {
    "prompt": ("question", "messages"),
    "output": ("response", "answer", "completion"),
    "output_a": ("response_a", "answer_a"),
    "output_b": ("response_b", "answer_b"),
    "preferred": ("winner", "preference"),
    "score": ("rating",),
    "thumb": ("thumbs", "feedback", "label"),
    "elo": ("elo_rating",),
    "group": ("conversation_id",),
    **dict.fromkeys(
        ("chosen", "rejected", "candidates", "enabled", "agent", "rater", "origin", "source", "checks"), ()
    ),
}
OTHER_NAMES = {other: name for name, others in COLUMNS.items() for other in others}
SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")
SHAPES = (
    "prompt, output_a, output_b, preferred; or chosen, rejected; or prompt, output and a score or thumb; "
    "or prompt, candidates"
)


@dataclass(frozen=True)
class Layout:
    """How a file differs from strop's own columns and labels."""

    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The file's columns for each of ours. Several are joined for a text, and are raters for `preferred`."""
    codes: Mapping[str, str] = field(default_factory=dict)
    origin: Origin = "people"

    @classmethod
    def parse(cls, columns: Sequence[str] = (), labels: str = "", origin: Origin = "people") -> "Layout":
        """From `prompt=instruction+input` and `1=a,2=b,0=tie`."""
        mapped = _assignments(",".join(columns), "--column", COLUMNS, on_left=True)
        codes = _assignments(labels, "--labels", ("a", "b", "tie", "up", "down"), on_left=False)
        theirs = {
            ours: tuple(column_name(n.strip("_")) for n in names.split("+")) for ours, names in mapped.items()
        }
        return cls(theirs, codes, origin)


def _assignments(
    spelled: str, option: str, allowed: Sequence[str] | Mapping[str, Any], on_left: bool
) -> dict[str, str]:
    found = {}
    for part in filter(str.strip, spelled.split(",")):
        left, _, right = map(column_name, part.partition("="))
        if not right or (left if on_left else right) not in allowed:
            side = "left" if on_left else "right"
            raise InputError(f"{option} {part}: the {side} of = should be one of {', '.join(allowed)}.")
        found[left] = right
    return found


def scan_records(path: Path, layout: Layout) -> Iterator[tuple[int, list[Record] | Unreadable]]:
    """Each row's records, or why it is set aside. A row gives several when several raters voted in it."""
    known = {*COLUMNS, *OTHER_NAMES, *(name for names in layout.columns.values() for name in names)}
    # Decimals stay as typed, since one may be an answer.
    for number, row in scan_rows(path, known, decimals=str):
        try:
            yield number, row if isinstance(row, Unreadable) else _records(row, layout, path.name)
        except BadRow as error:
            yield number, Unreadable(str(error))
        except RecursionError:
            yield number, Unreadable("it is nested too deeply")
        except Ambiguous as error:
            raise InputError(f"{path}, row {number}: {error}.") from error


def read_outputs(path: Path, layout: Layout) -> Iterator[tuple[str, str]]:
    """The (prompt, output) of each row."""
    for record in read_records(path, layout):
        if len(record.outputs) != 1:
            raise InputError(
                f"{path} has pairs or candidate sets. Use `strop evaluate`, or give prompt and output."
            )
        yield record.prompt.text, record.outputs[0].text


def read_records(path: Path, layout: Layout) -> Iterator[Record]:
    """Every record of a file in which no row may be bad."""
    for number, found in scan_records(path, layout):
        if isinstance(found, Unreadable):
            raise InputError(f"{path}, row {number}: {found.reason}.")
        yield from found


def _records(given: dict[str, Any], layout: Layout, file_name: str) -> list[Record]:
    row = {OTHER_NAMES[name]: value for name, value in given.items() if name in OTHER_NAMES} | given
    for ours, theirs in layout.columns.items():
        if not any(name in given for name in theirs):
            raise BadRow(f"it has no column {theirs[0]}, only {', '.join(given)}")
        values = [given.get(name) for name in theirs]
        row[ours] = (
            values[0] if len(values) == 1 else "\n\n".join(cells.text(v) for v in values if not blank(v))
        )

    source, outputs, kind = _shape(row, given, layout)
    if blank(source):
        raise BadRow("the prompt is empty" if "prompt" in row else _unknown(given))
    origin = _name(row, "origin").lower() or layout.origin
    if origin not in get_args(Origin):
        raise BadRow(f"origin is {origin[:40]!r}; expected people, checks or judge")
    prompt = Prompt.of(
        chat_messages(source) or cells.text(source), _name(row, "group") or None, _name(row, "agent")
    )
    record = Record(
        prompt,
        outputs,
        "a" if kind == "chosen" else None,
        cast(Origin, origin),
        _name(row, "rater"),
        source=_name(row, "source") or file_name,
        checks=_checks(row.get("checks")),
    )
    if kind != "pair":
        return [record]
    raters = layout.columns.get("preferred", ())
    votes = (
        {name: given.get(name) for name in raters}
        if len(raters) > 1
        else {record.rater: row.get("preferred")}
    )
    if all(map(blank, votes.values())):
        raise BadRow("preferred is empty" if "preferred" in row else _unknown(given))
    return [
        replace(record, preferred=cells.preferred(vote, layout.codes), rater=rater)
        for rater, vote in votes.items()
        if not blank(vote)
    ]


def _checks(given: Any) -> tuple[Check, ...]:
    try:
        return () if blank(given) else parse_checks(given, "checks")
    except InputError as error:
        raise BadRow(str(error).rstrip(".")) from error


def _shape(row: dict[str, Any], given: dict[str, Any], layout: Layout) -> tuple[Any, tuple[Output, ...], str]:
    """The prompt as given, the outputs, and what kind of row this is. A table may mix kinds."""

    def filled(*names: str) -> bool:
        return any(not blank(row.get(name)) for name in names)

    if filled("output_a", "output_b", "preferred"):
        return row.get("prompt"), (Output(_answer(row, "output_a")), Output(_answer(row, "output_b"))), "pair"
    if filled("chosen", "rejected"):
        outputs = [_answer(row, "chosen"), _answer(row, "rejected")]
        return *_trl(row, outputs), "chosen"
    if filled("candidates"):
        return row.get("prompt"), tuple(_candidates(row["candidates"], layout)), "set"
    if "output" in row:
        if not filled("output") and _name(row, "prompt").lower().rstrip(":") in SUMMARIES:
            raise BadRow("it is a spreadsheet's summary row")
        return row.get("prompt"), (_rated(row, "output", layout),), "rated"
    raise BadRow(
        "it has no outputs" if {"output_a", "chosen", "candidates"} & row.keys() else _unknown(given)
    )


def _trl(row: dict[str, Any], outputs: list[str]) -> tuple[Any, tuple[Output, ...]]:
    """In TRL's forms the prompt may be a column, or the start that `chosen` and `rejected` share."""
    prompt = row.get("prompt")
    chosen, rejected = (chat_messages(row[name]) or [] for name in ("chosen", "rejected"))
    if chosen[:-1] != rejected[:-1]:
        raise BadRow("chosen and rejected differ before their last message")
    if chosen[:-1]:
        earlier = chat_messages(prompt) or []
        prompt = chosen[:-1] if chosen[: len(earlier)] == earlier else earlier + chosen[:-1]
    elif blank(prompt) and not chosen:
        cut = _shared_start(*outputs)
        if not cut:
            raise BadRow("there is no prompt, and chosen and rejected share no start to take one from")
        prompt, outputs = outputs[0][:cut].strip(), [output[cut:].lstrip() for output in outputs]
    return prompt, tuple(map(Output, outputs))


def _shared_start(first: str, second: str) -> int:
    """Where the prompt ends. Answers often begin alike, so it is the last natural break in what they share."""
    same = next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    shared = first[: min(len(first), len(second)) if same is None else same]
    for mark in ("\nAssistant:", "\n", "? ", ". ", " "):
        if (at := shared.rfind(mark)) > 0:
            return at + len(mark)
    return 0


def _candidates(value: Any, layout: Layout) -> Iterator[Output]:
    if not isinstance(value := _nested(value), list):
        raise BadRow("candidates should be a list of objects with text and score")
    for item in value:
        fields = {column_name(k): v for k, v in item.items()} if isinstance(item, dict) else {"text": item}
        yield _rated(fields, "output" if "output" in fields else "text", layout)


def _rated(row: dict[str, Any], column: str, layout: Layout) -> Output:
    score, thumb = row.get("score"), row.get("thumb")
    if (
        isinstance(score, str)
        and not score[-1:].isdigit()
        and cells.code(score, layout.codes) in cells.THUMBS
    ):
        score, thumb = None, score
    elo = cells.number(row.get("elo"), "elo")
    return Output(
        _answer(row, column),
        _name(row, "source"),
        cells.number(score, "score"),
        cells.thumb(thumb, "thumb", layout.codes),
        None if elo == UNRATED_ELO else elo,
        cells.thumb(row.get("enabled"), "enabled", {}),
    )


def _answer(row: dict[str, Any], column: str) -> str:
    value = row.get(column)
    if value is None:
        raise BadRow(f"{column} is missing")
    messages = chat_messages(value)
    return content_text(messages[-1].get("content")) if messages else cells.text(value)


def chat_messages(value: Any) -> list[dict[str, Any]] | None:
    value = _nested(value) if isinstance(value, str) and value.startswith('[{"') else value
    chat = isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value)
    return value if chat and value else None


def _nested(value: Any) -> Any:
    """A table holds a list as JSON in a cell."""
    try:
        return json.loads(value, parse_float=str) if isinstance(value, str) else value
    except ValueError:
        return value


def _name(row: dict[str, Any], column: str) -> str:
    value = row.get(column)
    return "" if blank(value) else cells.text(value).strip()


def _unknown(row: dict[str, Any]) -> str:
    return f"its columns are {', '.join(row)[:200]}; expected {SHAPES}. Map others with --column prompt=NAME"
