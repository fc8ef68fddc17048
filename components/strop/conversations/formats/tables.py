"""Tables of prompts and answers, and the few data sets whose rows must be reshaped to be read as one."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from strop.conversations.formats import cells, columns
from strop.conversations.formats.cells import Ambiguous, BadRow, decoded, first
from strop.conversations.formats.entry import Entry, Place, Read
from strop.conversations.formats.messages import as_messages
from strop.conversations.formats.questions import MORE_IS_BETTER
from strop.conversations.formats.row import PARTS, Unknown
from strop.conversations.formats.shapes import read_row
from strop.conversations.formats.source import Format, Row, Rows, Source, Unrecognised

ROWS_FOR_A_LABEL = 200
LONG_TEXT = 30
JUDGES = re.compile(r"gpt|claude|gemini|llama|qwen|mistral", re.I)
WINNERS = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def read_table(source: Source, rows: Rows | None = None) -> Read:
    """A row that is not understood is set aside once any has been, and before that stops the file."""
    understood = labelled = False
    looked = 0
    unlabelled: tuple[Row, Place] | None = None

    def read(row: Row, place: Place) -> Iterator[Entry]:
        nonlocal understood, labelled, unlabelled, looked
        try:
            for entry in read_row(source, _reshaped(row, source), place):
                labelled = labelled or _is_labelled(entry)
                if source.need == "labels" and looked < ROWS_FOR_A_LABEL and not (labelled or unlabelled):
                    unlabelled = (row, place) if _label_like(source, row) else None
                    looked += 1
                yield entry
        except Unknown as error:
            if understood:
                raise
            known = error.wanted == ("preferred",)
            why = Ambiguous(str(error), *_options(error))
            raise source.stop(place, why) if known else source.stop(place, why, Unrecognised) from error
        understood = True

    found = source.each(read, rows)
    head = list(islice(found, ROWS_FOR_A_LABEL))
    if unlabelled and not labelled:
        _ask_which(source, *unlabelled)
    for name in source.findings.ignored if rows is None and source.need == "labels" else ():
        if isinstance(value := source.findings.seen[name], str) and value.count(" ") >= LONG_TEXT:
            source.findings.notes[
                f"{name} holds long texts, and is not read. If they are part of the prompt, join them to it, as in "
                f"--column prompt={name}+{next((part for part in PARTS if part in source.findings.seen), 'prompt')}."
            ] = None
    yield from chain(head, found)


def _is_labelled(entry: Entry) -> bool:
    return bool(entry.votes or entry.ratings or entry.checks or any(a.elo is not None for a in entry.answers))


def _label_like(source: Source, row: Row) -> dict[str, str]:
    if source.layout.columns.keys() & {"score", "thumb"} or columns.found_in(tuple(row)).keys() & {
        "score",
        "thumb",
    }:
        return {}
    listed = decoded(source.cell(row, "candidates", "candidates", *columns.OTHER_NAMES["candidates"]))
    own = listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], dict) else {}
    found = columns.label_like({name: v for name, v in row.items() if name not in source.findings.used} | own)
    # A log has many numbers and flags, so there only a name can suggest a label.
    if row.keys() & {*columns.CONVERSATIONS, *columns.OTHER_NAMES["time"], "time"}:
        return {path: kind for path, kind in found.items() if MORE_IS_BETTER.search(path)}
    return found


def _ask_which(source: Source, row: Row, place: Place) -> None:
    """Rows with no labels, and with fields that could be some, are not stored as if they had none."""
    found = _label_like(source, row)
    likely = min(found, key=lambda path: not MORE_IS_BETTER.search(path))
    cause = (
        f"no field is known as its label, and {', '.join(found)[:300]} could be. Say which tells how good an answer "
        "is, or add --column score=none to store the answers alone"
    )
    raise source.stop(place, Ambiguous(cause, "--column", f"{found[likely]}={likely}"))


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
        only = {name: turns[0] for name, turns in texts.items() if isinstance(turns, list)}
        return row | only | {"winner": won[0] if len(won) == 1 else None}
    match decoded(row.get("choices")):
        case [{"message": _}, *_] as choices if "output" not in columns.found_in(tuple(row)):
            used.add("choices")
            return row | {"output": {"choices": choices}}
        case [str(), *_] as choices if "input" not in row and "prompt" not in source.layout.columns:
            # A question of multiple choice is not whole without them.
            used.add("choices")
            return row | {"input": "\n".join(map(cells.text, choices))}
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
    if not turn or (isinstance(conversation, list) and len(conversation) <= 2 * turn):
        return conversation
    messages = as_messages(conversation) or []
    asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
    return messages[: asked[int(turn)]] if 0 < turn < len(asked) else conversation


def _is_sharegpt(row: Row) -> bool:
    turns = decoded(first(row, "conversations", "conversation"))
    return isinstance(turns, list) and any(isinstance(turn, dict) and "from" in turn for turn in turns)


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
