"""A table's row, in strop's columns or a data set's: a pair, a rated answer, a candidate set or a chat."""

from collections.abc import Iterator
from typing import Any, cast, get_args

from strop.conversations.formats import cells, columns, prompts
from strop.conversations.formats.bodies import options_of, tools_of, with_system
from strop.conversations.formats.cells import Ambiguous, BadRow, blank, first, name
from strop.conversations.formats.columns import CONVERSATIONS
from strop.conversations.formats.entry import Answer, Entry, Place
from strop.conversations.formats.marks import label, message_ratings
from strop.conversations.formats.messages import as_messages, read_messages, said
from strop.conversations.formats.row import PARTS, Cells, Unknown, candidates, read_answer
from strop.conversations.formats.source import Row, Source
from strop.conversations.records import Origin
from strop.errors import InputError
from strop.llm import Message
from strop.scoring import Check, parse_checks

SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")


def read_row(source: Source, row: Row, place: Place) -> Iterator[Entry]:
    given = Cells(row, source)
    entry = Entry(place, (), origin=_origin(given), fields=row)
    kind, written = _answers(given)
    history, written = prompts.parted(written)
    parts = given.prompt_parts()
    messages, options = prompts.assembled(parts, history)
    if kind == "chosen" and not messages:
        messages, written = _implicit(given, written)
    if not messages:
        if "prompt" in given.layout.columns or any(part in row for part in PARTS):
            raise BadRow("it has no messages" if parts.keys() & CONVERSATIONS else "the prompt is empty")
        raise Unknown(row, "prompt", *["output"] * (not written and source.need != "prompts"))
    if messages[-1]["role"] == "assistant" and (written or given.filled("thumb", "score")):
        messages, written, kind = _without_answer(messages, written, kind)
    if not written and source.need == "labels" and given.filled("thumb", "score"):
        raise (
            BadRow("it has a label, and does not end with an answer")
            if "output" in given or len(messages) > 1
            else Unknown(row, "output")
        )
    if not written and source.need != "prompts" and not parts.keys() & CONVERSATIONS and len(messages) < 2:
        raise BadRow("it has no outputs") if _may_answer(given) else Unknown(row, "output")
    messages = with_system(messages, given["system"])
    if images := first(row, "images", "image"):
        given.used.update(("images", "image"))
        messages = prompts.with_pictures(messages, images)
    entry.messages, entry.answers = messages, [Answer(each) for each in written]
    entry.options = options_of(row) | options | ({"tools": t} if (t := tools_of(given["tools"])) else {})
    given.used.update(entry.options, ("id", "model"))
    entry.name, entry.model, entry.at = name(row.get("id")), name(row.get("model")), cells.time(given["time"])
    entry.group, entry.agent, entry.source, entry.user = (
        name(given[n]) for n in ("group", "agent", "source", "user")
    )
    entry.checks = _checks(given["checks"])
    if source.need == "labels":
        label(entry, given, kind)
        if not written and isinstance(turns := cells.decoded(first(parts, *CONVERSATIONS)), list):
            shift = (
                len(messages) - len(read_messages(turns)) if (rated := message_ratings(turns, source)) else 0
            )
            entry.feedback = {position + shift: ratings for position, ratings in rated.items()}
    yield entry


def _may_answer(given: Cells) -> bool:
    return any(ours in given.found for ours in ("output", "output_a", "chosen", "candidates"))


def _answers(given: Cells) -> tuple[str, list[list[Message]]]:
    """What kind of row this is, and its answers as written. A table may mix kinds."""
    asked = given.layout.columns
    kinds = {"pair": ("output_a", "output_b"), "chosen": ("chosen", "rejected"), "set": ("candidates",)}
    named = any(asked.get(ours) for ours in ("output", "output_a", "chosen", "candidates"))
    for kind, ours in kinds.items():
        if (not named or any(map(asked.get, ours))) and given.filled(*ours):
            if kind != "set":
                return kind, [given.answer(each) for each in ours]
            if given.source.need != "prompts":
                return kind, [read_answer(each.get("output"), "output") for each in candidates(given)]
    # Beside a question, `answer` is often the right answer, and not one to improve on.
    if given.source.need == "prompts" and (
        given.found.get("output") == "answer" or not given.filled("output")
    ):
        return "none", []
    if "output" not in given:
        return "none", []
    if not given.filled("output"):
        if name(first(given.row, *columns.QUESTIONS)).lower().rstrip(":") in SUMMARIES:
            raise BadRow("it is a spreadsheet's summary row")
        if given["output"] is None and "output" not in asked and first(given.row, *CONVERSATIONS):
            return "none", []
    return "rated", [given.answer("output")]


def _implicit(given: Cells, written: list[list[Message]]) -> tuple[list[Message], list[list[Message]]]:
    """TRL's pair with no prompt of its own. Any other text in the row may be the prompt, so none is made up."""
    others = {
        theirs: value
        for theirs, value in given.row.items()
        if theirs not in given.found.values()
        and (isinstance(value, list | dict) or (isinstance(value, str) and " " in value.strip()))
    }
    texts = [given[ours] for ours in ("chosen", "rejected")]
    plain = all(isinstance(each, str) and not as_messages(each) for each in texts)
    spoken = plain and texts[0].lstrip().startswith("Human:")
    if others and not spoken and "prompt" not in given.layout.columns and "prompt" not in given.row:
        raise Ambiguous(
            f"no field is known as the prompt. Its fields are {columns.described(given.row)}. If chosen and "
            "rejected begin with the prompt, add --column prompt=none",
            *columns.guesses(others, ["prompt"]),
        )
    if not plain:
        return [], written
    messages, answers, mark = prompts.shared_start(*texts)
    if mark == " " and ("prompt" in given.row or given.layout.columns.get("prompt")):
        return [], written
    return messages, [[said("assistant", answer)] for answer in answers]


def _without_answer(
    messages: list[Message], written: list[list[Message]], kind: str
) -> tuple[list[Message], list[list[Message]], str]:
    if not written:
        return messages[:-1], [messages[-1:]], "rated"
    for answer in written:
        if prompts.same(messages[-len(answer) :], answer):
            return messages[: -len(answer)], written, kind
    raise BadRow(
        "its prompt already ends with an answer, which is none of the row's. To leave that out, add "
        "--column 'prompt=FIELD[:-1]'"
    )


def _origin(given: Cells) -> Origin:
    origin = name(given["origin"]).lower() or given.layout.origin or "people"
    if origin not in get_args(Origin):
        raise BadRow(f"origin is {origin[:40]!r}; expected people, checks or judge")
    return cast(Origin, origin)


def _checks(given: Any) -> tuple[Check, ...]:
    try:
        return () if blank(given) else parse_checks(given, "checks")
    except InputError as error:
        raise BadRow(str(error).rstrip(".")) from error
