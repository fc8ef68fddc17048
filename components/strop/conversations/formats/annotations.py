"""Label Studio's and Argilla's exports: a task's fields, and each annotator's answers to named questions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from strop.conversations.formats import cells, columns
from strop.conversations.formats.cells import decoded, first
from strop.conversations.formats.entry import Place, Read
from strop.conversations.formats.files import Unreadable, column_name
from strop.conversations.formats.questions import chosen
from strop.conversations.formats.source import Format, Row, Rows, Source
from strop.conversations.formats.tables import read_table

Answers = dict[str, dict[str, Any]]
"""By annotator, then by question."""
Task = tuple[Row, Answers]
ABOUT_THE_WORK = (
    *("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement", "id", "inner_id"),
    *("status", "_server_id", "inserted_at", "external_id"),
)
LABELS = ("preferred", "score", "thumb")
RESPONSES = ".responses"
# A field of a task with such a name is a guess made before anyone looked at it.
DISPLACED = (*LABELS, "label", "rating", "preference", "winner", "feedback")


def _label_studio(row: Row) -> Task:
    if "annotation_id" in row:
        # In CSV and JSON-MIN a row is one annotation, and only a cell's value tells a question from a field.
        found = {name: _control(decoded(cell)) for name, cell in row.items() if name not in ABOUT_THE_WORK}
        asked = {
            name: value
            for name, value in found.items()
            if name
            not in (*columns.PROMPT_PARTS, "output", *columns.OTHER_NAMES["output"], "source", "group")
            and not re.fullmatch(rf"({columns.ANSWER})_?\w", name)
            and _kind(value) not in ("", "comment")
        }
        return {k: v for k, v in row.items() if k not in asked}, {_annotator(row.get("annotator")): asked}
    answers: Answers = defaultdict(dict)
    for annotation in first(row, "annotations", "completions") or ():
        if not annotation.get("was_cancelled"):
            for result in annotation.get("result") or ():
                if isinstance(result.get("from_name"), str):
                    answers[_annotator(annotation.get("completed_by"))][result["from_name"]] = _control(
                        result["value"]
                    )
    return {"data": row["data"]} | _named(row["data"]), answers


def _annotator(who: Any) -> str:
    return cells.name(first(who, "email", "id") if isinstance(who, dict) else who)


def _control(value: Any) -> Any:
    match value:
        case [dict() as one] if one.keys() & {"selected", "rating", "number", "ranker"}:
            return _control(one)
        case {"selected": one} | {"rating": one} | {"number": one} | {"choices": [one]}:
            return None if one == "none" else one
        case {"ranker": dict(lists)} if len(lists) == 1:
            return list(*lists.values())
        case {"text": [*lines]}:
            return {"comment": "\n".join(lines)}
    return value


def _argilla(row: Row) -> Task:
    answers: Answers = defaultdict(dict)
    fields = dict(row)

    def add(question: str, user: Any, value: Any, status: Any) -> None:
        if cells.name(status).lower() not in ("draft", "discarded", "pending"):
            answers[cells.name(user)][question] = value

    for name, cell in row.items():
        if name.endswith(RESPONSES):
            values = decoded(cell) or []
            users, states = (
                decoded(row.get(f"{name}.{n}")) or [None] * len(values) for n in ("users", "status")
            )
            for value, user, status in zip(values, users, states, strict=False):
                add(name.removesuffix(RESPONSES), user, value, status)
        elif _is_responses(given := decoded(cell)):
            for each in given:
                add(name, each["user_id"], each["value"], each.get("status"))
        elif name == "responses" and isinstance(given, dict):
            for question, listed in given.items():
                for each in listed or ():
                    add(question, each.get("user_id"), each["value"], each.get("status"))
        elif name == "responses" and isinstance(given, list):
            for each in given:
                for question, value in (each.get("values") or {}).items():
                    add(question, each.get("user_id"), value["value"], each.get("status"))
        elif not re.search(r"\.responses\.|[._]suggestion", name):
            continue
        del fields[name]
    return fields | _named(decoded(row.get("fields")) or {}), answers


def _is_responses(value: Any) -> bool:
    return (
        bool(value)
        and isinstance(value, list)
        and all(isinstance(v, dict) and {"user_id", "value"} <= v.keys() for v in value)
    )


def _named(fields: Row) -> Row:
    return {column_name(name): value for name, value in fields.items()}


def _ranks(value: Any) -> dict[str, float] | None:
    """The place of each name in a ranking."""
    match value:
        case {"value": list(names), "rank": list(ranks)}:
            return dict(zip(map(str, names), ranks, strict=False))
        case [dict(), dict(), *_] if all("rank" in item and "value" in item for item in value):
            return {str(item["value"]): item["rank"] for item in value}
        case [str() | int(), str() | int(), *_]:
            return {str(name): place for place, name in enumerate(value, 1)}
    return None


def _kind(value: Any) -> str:
    if _ranks(value):
        return "ranking"
    if isinstance(value, dict):
        return "comment" if "comment" in value else ""
    if cells.blank(value) or isinstance(value, list):
        return ""
    spelled = cells.code(value, {})
    if isinstance(value, bool) or (spelled in cells.THUMBS and not spelled[-1].isdigit()):
        return "thumb"
    if re.fullmatch(r"_?[\d.]+", spelled):
        return "score"
    return "comment" if spelled.count("_") > 3 or spelled.endswith((".", "!", "?")) else "choice"


def _read(task_of: Callable[[Row], Task], source: Source) -> Read:
    kinds: dict[str, set[str]] = defaultdict(set)
    pair = "output_a" in source.layout.columns
    for _, task in _tasks(source, task_of):
        if not isinstance(task, Unreadable):
            pair = pair or "output_a" in columns.found_in(tuple(task[0]))
            for given in task[1].values():
                for asked, value in given.items():
                    kinds[asked].add(_kind(value))
    questions = [name for name, found in kinds.items() if found - {"", "comment"}]
    # A rating for each side is a pair of columns, such as `rating_1` and `rating_2`.
    sided = {"score_a"} & columns.found_in(("text_a", "text_b", *map(_as_side, questions))).keys()
    questions = [name for name in questions if not (sided and kinds[name] <= {"score", ""})]
    if pair and len(voting := [name for name in questions if kinds[name] & {"choice", "ranking"}]) == 1:
        questions = questions if source.layout.columns.keys() & set(LABELS) else voting
    question = chosen(source, questions, "preferred" if pair else "score", pair)
    ours = "preferred" if pair else "score" if question and "score" in kinds[question] else "thumb"
    ours = next((name for name in LABELS if source.layout.columns.get(name)), ours)
    comments = [name for name, found in kinds.items() if "comment" in found and name != question]

    def rows() -> Rows:
        for place, task in _tasks(source, task_of):
            if isinstance(task, Unreadable):
                yield place, task
                continue
            fields, answers = task
            fields = {name: value for name, value in fields.items() if name not in ABOUT_THE_WORK}
            for rater, given in (answers or {"": {}}).items():
                value = given.get(question or "")
                said = [given[name] for name in comments if given.get(name)]
                comment = "\n".join(each["comment"] if isinstance(each, dict) else str(each) for each in said)
                rest = {
                    column_name(name): v for name, v in given.items() if name not in (question, *comments)
                }
                own = {"rater": rater, "comment": comment} | _label(fields, ours, value)
                yield place, rest | {k: v for k, v in fields.items() if k not in DISPLACED} | own

    mapped = {name: paths for name, paths in source.layout.columns.items() if name not in LABELS}
    source.findings.used.update(("data", "fields"))
    yield from read_table(replace(source, layout=replace(source.layout, columns=mapped)), rows())


def _as_side(question: str) -> str:
    return re.sub(
        r".*(score|rating).*?([ab12])(_\w+)?$", lambda m: f"score_{'ab'[m[2] in 'b2']}", question.lower()
    )


def _label(fields: Row, ours: str, value: Any) -> Row:
    """A question's answer as a table's columns."""
    if not (ranks := _ranks(value)):
        return {ours: value}
    items = next((v for v in fields.values() if isinstance(v, list) and v and _has_id(v[0])), None)
    if items:
        texts = [
            {"text": first(item, "body", "html", "title"), "rank": ranks.get(str(item["id"]))}
            for item in items
        ]
        return {"candidates": texts}
    if len(ranks) == 2:
        (best, place), (_, other) = sorted(ranks.items(), key=lambda item: item[1] or 99)
        return {ours: "tie" if place == other else best}
    return {
        "candidates": [{"text": fields.get(column_name(name)), "rank": rank} for name, rank in ranks.items()]
    }


def _has_id(item: Any) -> bool:
    return isinstance(item, dict) and "id" in item


def _tasks(source: Source, task_of: Callable[[Row], Task]) -> Iterator[tuple[Place, Task | Unreadable]]:
    for place, row in source.rows():
        try:
            yield place, row if isinstance(row, Unreadable) else task_of(row)
        except (AttributeError, KeyError, TypeError) as error:
            yield place, Unreadable(f"a field is missing or of the wrong kind ({str(error)[:80]})")


LABEL_STUDIO = Format(
    "Label Studio",
    lambda row: (
        {"annotation_id", "annotator"} <= row.keys()
        or (isinstance(row.get("data"), dict) and isinstance(first(row, "annotations", "completions"), list))
    ),
    partial(_read, _label_studio),
)
ARGILLA = Format(
    "Argilla",
    lambda row: (
        {"fields", "responses"} <= row.keys()
        or any(
            name.endswith(RESPONSES) or name.endswith("_suggestion_metadata") or _is_responses(cell)
            for name, cell in row.items()
        )
    ),
    partial(_read, _argilla),
)
