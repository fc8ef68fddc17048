"""Tables of prompts and answers, and the few data sets whose rows must be reshaped to be read as one."""

import re
from collections.abc import Iterator

from strop.conversations.formats import cells, columns
from strop.conversations.formats.cells import Ambiguous, BadRow, decoded, first
from strop.conversations.formats.entry import Entry, Place, Read, SetAside
from strop.conversations.formats.messages import as_messages, is_message, read_messages
from strop.conversations.formats.row import PARTS, Unknown
from strop.conversations.formats.shapes import read_row
from strop.conversations.formats.source import Format, Row, Rows, Source, Unrecognised

JUDGES = re.compile(r"gpt|claude|gemini|llama|qwen|mistral", re.I)
WINNERS = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def read_table(source: Source, rows: Rows | None = None) -> Read:
    """A row that is not understood is set aside once any has been, and before that stops the file."""
    understood = False

    def read(row: Row, place: Place) -> Iterator[Entry]:
        nonlocal understood
        try:
            yield from read_row(source, _reshaped(row, source), place)
        except Unknown as error:
            if understood:
                raise
            known = error.wanted == ("preferred",)
            why = Ambiguous(str(error), *_options(error))
            raise source.stop(place, why) if known else source.stop(place, why, Unrecognised) from error
        understood = True

    return source.each(read, rows)


def _options(error: Unknown) -> list[str]:
    if error.wanted != ("preferred",):
        return columns.guesses(error.row, error.wanted)
    named = [n for n in error.row if re.search("better|prefer|win|label|choice|vote|annotat|best|pick", n)]
    numbered = [n for n in named if n[-1].isdigit()]
    return ["--column", f"preferred={'+'.join(numbered or named[:1]) or 'FIELD'}"]


def _reshaped(row: Row, source: Source) -> Row:
    used, origin = source.findings.used, source.layout.origin
    if "winner_model_a" in row:
        used.update(WINNERS)
        texts = {name: decoded(row.get(name)) for name in ("prompt", "response_a", "response_b")}
        if any(isinstance(turns, list) and len(turns) > 1 for turns in texts.values()):
            raise BadRow("the conversations differ before their last answer, so they have no one prompt")
        won = [side for name, side in WINNERS.items() if cells.thumb(row.get(name), name, {})]
        turn = {name: turns[0] for name, turns in texts.items() if isinstance(turns, list)}
        return row | turn | {"winner": won[0] if len(won) == 1 else None}
    if "conversation_a" in row:
        used.update(("judge", "turn"))
        judge, turn = cells.name(row.get("judge")), cells.number(row.get("turn"), "turn")
        sides = {name: _until(row.get(name), turn) for name in ("conversation_a", "conversation_b")}
        return {"rater": judge, "origin": origin or (JUDGES.search(judge) and "judge")} | row | sides
    if isinstance(completions := decoded(row.get("completions")), list) and completions:
        if isinstance(completions[0], str) and isinstance(steps := decoded(row.get("labels")), list):
            # TRL's stepwise form: the steps of one answer, which is good if they all are.
            used.update(("completions", "labels"))
            rest = {name: value for name, value in row.items() if name not in ("completions", "labels")}
            return rest | {"output": "\n\n".join(completions), "thumb": all(steps)}
        if isinstance(completions[0], dict) and "principle" in completions[0]:
            source.findings.notes[
                f"UltraFeedback's scores are a model's. Their origin is {origin or 'judge'}."
            ] = None
            return {"origin": origin or "judge"} | row
    if (
        "overall_preference" in row
        and "individual_preference" in row
        and "preferred" not in source.layout.columns
    ):
        # HelpSteer3 goes from -3, where the first is much better, to 3.
        used.add("overall_preference")
        lead = cells.number(row["overall_preference"], "overall_preference")
        return row | {"preferred": None if lead is None else "a" if lead < 0 else "b" if lead else "tie"}
    return row


def _until(conversation: object, turn: float | None) -> object:
    """MT-Bench holds both turns in every row, and says which of them the vote is on."""
    messages = as_messages(conversation) or []
    asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
    return messages[: asked[int(turn)]] if turn and 0 < turn < len(asked) else conversation


def _one_message_a_row(source: Source) -> Read:
    """Rows with the same conversation's id, one after another, are one conversation."""
    messages: list[Row] = []
    group, start = "", Place(source.path)

    def finished() -> Read:
        try:
            whole = read_messages(messages)
            yield Entry(start, whole, name=group or source.path.stem, group=group)
        except BadRow as error:
            yield SetAside(start.short, str(error))

    for place, row in source.rows():
        if not isinstance(row, dict):
            yield SetAside(place.short, row.reason)
            continue
        own = cells.name(source.cell(row, "group", "group", *columns.OTHER_NAMES["group"]))
        if own and own != group:
            yield from finished() if messages else ()
            messages, group, start = [], own, place
        source.findings.seen |= {name: value for name, value in row.items() if value not in (None, "")}
        messages.append(row)
    yield from finished()


def _is_one_message(row: Row) -> bool:
    return (
        ("role" in row or "from" in row)
        and not any(name in row for name in PARTS)
        and (is_message(row) or row.get("role") == "session_meta")
    )


def _is_sharegpt(row: Row) -> bool:
    turns = decoded(first(row, "conversations", "conversation"))
    return isinstance(turns, list) and any(isinstance(turn, dict) and "from" in turn for turn in turns)


MESSAGE_ROWS = Format(
    "messages",
    _is_one_message,
    _one_message_a_row,
    (
        "role",
        "from",
        "content",
        "value",
        "parts",
        "tool_calls",
        "tool_call_id",
        "group",
        *columns.OTHER_NAMES["group"],
    ),
)
# These differ only in name.
TABLES = (
    Format("Arena", lambda row: "conversation_a" in row or "winner_model_a" in row, read_table),
    Format("OpenAI preferences", lambda row: "preferred_output" in row, read_table),
    Format("UltraFeedback", lambda row: "instruction" in row and "completions" in row, read_table),
    Format("ShareGPT", _is_sharegpt, read_table),
    Format("Alpaca", lambda row: "instruction" in row and ("output" in row or "chosen" in row), read_table),
    Format("TRL", lambda row: "chosen" in row or "completion" in row or "completions" in row, read_table),
    Format("messages", lambda row: "messages" in row, read_table),
    Format("table", lambda row: any(name in row for name in PARTS), read_table),
)
