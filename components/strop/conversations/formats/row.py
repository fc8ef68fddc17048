"""A table's row, by strop's names for its columns."""

from collections.abc import Sequence
from typing import Any

from strop.conversations.formats import cells, columns
from strop.conversations.formats.bodies import NoText, read_reply
from strop.conversations.formats.cells import BadRow, blank, decoded, name
from strop.conversations.formats.columns import CONVERSATIONS, HISTORIES, PROMPT_PARTS
from strop.conversations.formats.files import column_name
from strop.conversations.formats.layout import pick, root
from strop.conversations.formats.messages import as_messages
from strop.conversations.formats.source import Row, Source
from strop.llm import Message

PARTS = (*HISTORIES, *CONVERSATIONS, *PROMPT_PARTS)
TASK_PARTS = ("task_input", "task", "problem")


class Unknown(BadRow):
    """A row in which these of strop's columns are not found."""

    def __init__(self, row: Row, *wanted: str) -> None:
        self.row, self.wanted = row, wanted
        super().__init__(f"it has no {' or '.join(wanted)}. Its fields are {columns.described(row)}")


class Cells:
    """A row by strop's names for its columns. It remembers which of the file's were used."""

    def __init__(self, row: Row, source: Source) -> None:
        self.row, self.source, self.layout = row, source, source.layout
        self.found, self.used = columns.found_in(tuple(row)), source.findings.used
        self.candidates: list[Row] | None = None
        if self.layout.columns:
            taken = {column_name(path) for paths in self.layout.columns.values() for path in paths}
            self.found = {ours: theirs for ours, theirs in self.found.items() if theirs not in taken}

    def __contains__(self, ours: str) -> bool:
        return bool(self.layout.columns.get(ours, ours in self.found))

    def __getitem__(self, ours: str) -> Any:
        if ours in self.layout.columns:
            return self.source.cell(self.row, ours)
        if ours not in self.found:
            return None
        self.used.add(self.found[ours])
        return self.row[self.found[ours]]

    def filled(self, *names: str) -> bool:
        return any(ours in self and not blank(self[ours]) for ours in names)

    def answer(self, ours: str) -> list[Message]:
        value = self[ours]
        if value is None and ours in self.layout.columns:
            paths = self.layout.columns[ours]
            value = "" if any(pick(self.row, path) == "" for path in paths) else None
        return read_answer(value, ours)

    def by_rater(self, ours: str) -> list[tuple[str, Any]]:
        """Several columns, or a list, are several raters."""
        paths = self.layout.columns.get(ours, ())
        if len(paths) > 1:
            self.used.update(map(root, paths))
            return [(column_name(path), pick(self.row, path)) for path in paths]
        if ours not in self:
            return []
        value, rater = decoded(self[ours]), decoded(self["rater"])
        if not isinstance(value, list):
            return [(name(self["rater"]), value)]
        raters = rater if isinstance(rater, list) and len(rater) == len(value) else [""] * len(value)
        return list(zip(map(name, raters), value, strict=True))

    def prompt_parts(self) -> dict[str, Any]:
        if (paths := self.layout.columns.get("prompt")) is not None:
            self.used.update(map(root, paths))
            given = [value for path in paths if not blank(value := pick(self.row, path))]
            if not any(isinstance(v, list | dict) or as_messages(v) for v in given):
                given = ["\n\n".join(map(cells.text, given))] if given else []
            parts = {f"part {i}": value for i, value in enumerate(given)}
            names: Sequence[str] = [n for n in HISTORIES if n in self.row and n not in map(root, paths)]
        else:
            parts, names = {}, [n for n in PARTS if n in self.row]
            if not names and self.source.need == "prompts":
                names = [n for n in TASK_PARTS if n in self.row][:1]
            if not names and "user" in self.row and self.found.get("output") == "assistant":
                names = ["user"]
        if self.layout.columns:
            taken = {column_name(path) for paths in self.layout.columns.values() for path in paths}
            names = [n for n in names if n not in taken]
        self.used.update(names)
        return {n: self.row[n] for n in names if not blank(self.row[n])} | parts


def read_answer(value: Any, ours: str) -> list[Message]:
    if value is None or value != value:
        raise BadRow(f"{ours} is missing")
    try:
        messages = read_reply(value)
    except NoText as error:
        raise NoText(ours, value) from error
    if not any(message["role"] == "assistant" for message in messages):
        raise BadRow(f"{ours} has no message from the assistant")
    return messages


def candidates(given: Cells) -> list[Row]:
    """Each as a row of its own. Their scores may be in a list beside them."""
    if given.candidates is not None:
        return given.candidates
    if not isinstance(items := decoded(given["candidates"]), list):
        raise BadRow("candidates should be a list of objects with text and score")
    rows = []
    for item in items:
        fields = {column_name(k): v for k, v in item.items()} if isinstance(item, dict) else {"text": item}
        text = next(
            (n for n in ("output", "text", *columns.OTHER_NAMES["output"], "content") if n in fields), ""
        )
        inner = given.layout.columns.get("output")
        if not (text or inner):
            raise NoText("output", item)
        rows.append(fields | {"output": pick(fields, inner[0]) if inner else fields[text]})
    for theirs in (
        "scores",
        "ratings",
        "rewards",
        "score",
        "rating",
        "labels",
        *given.layout.columns.get("score", ()),
    ):
        if isinstance(beside := decoded(pick(given.row, theirs)), list) and len(beside) == len(rows):
            given.used.add(root(theirs))
            ours = "thumb" if theirs == "labels" else "beside"
            rows = [row | {ours: value} for row, value in zip(rows, beside, strict=True)]
    given.candidates = rows
    return rows
