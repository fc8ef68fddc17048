"""One turn of a transcript as a case: what came before it, what its calls returned, and what it must do."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from strop.conversations import Failure, Transcript, Turn, clipped, spelled
from strop.llm import Call, Message, tool_call
from strop.mining import judging
from strop.mining.archive import Stored
from strop.mining.signals import QUOTE, changes_something, is_error
from strop.store import key
from strop_prompts import render

Row = dict[str, Any]
"""A case as it is written in YAML."""

REGRESSION = "regression"
WRONG_CALL = ("tool_error", "invented", "repeat")
AT_THE_END = ("cut_off", "stopped_short")
STEPS_BACK = 4
"""The most replies before a complaint at which its case may start, so that the agent can reach an answer."""
PLAIN_WORDS = 3
"""An argument with more words is prose or code, which no two runs write alike."""
MAX_CHARACTERS = 150_000


def failure_case(stored: Stored, failure: Failure, tools: Sequence[Row]) -> Row | None:
    """It starts just before the reply that went wrong. None if the agent had no part in the failure."""
    turns, signal = stored.transcript.turns, failure.signals[0]
    if failure.category == "environment" or not stored.transcript.replies:
        return None
    last = max(i for i, turn in enumerate(turns) if turn.role == "assistant")
    at = last if signal in AT_THE_END else _quoted_at(stored.transcript, failure)
    wrong = _wrong_call(turns[at], failure) if at is not None and signal in WRONG_CALL else None
    reaction = ""
    if at is None:
        at = _answer_before(turns, last + 1)
    elif turns[at].role == "user" or signal == "admission":
        at, reaction = _answer_before(turns, at), turns[at].text * (turns[at].role == "user")
    note = render("mining/rubric", failure=failure, reaction=clipped(reaction, QUOTE))
    validator: Row = {"type": "rubric", "note": note}
    if wrong:
        if mended := _mended(turns[at:], wrong):
            validator = _makes(mended)
        validator["never_calls"] = [{"name": wrong.name, "arguments": wrong.arguments}]
    said = f"{failure.failure}. {failure.root_cause} (“{failure.quote}”)"
    return _case(stored, at, tools, failure.category, {"validator": validator, "failure_example": said})


def regression_case(stored: Stored, tools: Sequence[Row]) -> Row | None:
    """The step that matters most in a conversation that went well: its last change, a call, or its longest reply."""
    replies = [(i, turn) for i, turn in enumerate(stored.transcript.turns) if turn.role == "assistant"]
    calls = [(i, turn.calls[0]) for i, turn in replies if turn.calls and not is_error(turn.calls[0])]
    if calls:
        at, call = max(calls, key=lambda made: (changes_something(made[1]), _is_plain(made[1]), made[0]))
        return _case(stored, at, tools, REGRESSION, {"validator": _makes(call)})
    if not replies:
        return None
    at, turn = max(replies, key=lambda reply: len(reply[1].text))
    validator = {"type": "rubric", "note": render("mining/regression")}
    return _case(stored, at, tools, REGRESSION, {"validator": validator, "ground_truth": turn.text})


def _case(stored: Stored, at: int, tools: Sequence[Row], category: str, checks: Row) -> Row | None:
    transcript, turns = stored.transcript, stored.transcript.turns
    # Some logs give a reply's words and its calls a message each.
    while at and turns[at - 1].role != "user" and not turns[at - 1].calls:
        at -= 1
    asked = [turn.text for turn in turns[:at] if turn.role == "user" and turn.text.strip()]
    if not asked:
        return None
    messages = list(_messages(turns[:at]))
    row = {
        "id": f"mined-{key(transcript.name, json.dumps(messages)) % 16**8:08x}",
        "category": category,
        "prompt": asked[-1],
        **checks,
        "source": f"{transcript.name} in {transcript.source}",
        "group": f"conversation {stored.conversation}",
        "conversation": stored.conversation,
        "messages": messages,
        "tools": list(transcript.tools or tools),
        **({"options": transcript.options} if transcript.options else {}),
    }
    room = MAX_CHARACTERS - len(json.dumps(row, ensure_ascii=False))
    recorded = []
    for call in (call for turn in turns[at:] for call in turn.calls):
        result = {"name": call.name, "arguments": call.arguments, "output": _result(call)}
        if (room := room - len(json.dumps(result, ensure_ascii=False))) < 0:
            break
        recorded.append(result)
    fits = room >= 0 or recorded
    return row | {"recorded": recorded} if fits else None


def _messages(turns: Sequence[Turn]) -> Iterator[Message]:
    for position, turn in enumerate(turns):
        # Mistral's template takes only ids of nine letters or digits.
        calls = [
            tool_call(f"c{position:05}{n:03}", call.name, json.dumps(call.arguments, ensure_ascii=False))
            for n, call in enumerate(turn.calls)
        ]
        message = Message(role=turn.role, content=turn.text)
        if calls:
            message["tool_calls"] = calls
        yield message
        for asked, call in zip(calls, turn.calls, strict=True):
            yield Message(role="tool", tool_call_id=asked["id"], content=_result(call))


def _result(call: Call) -> str:
    """Its output, with its status if the words alone would not show that it failed."""
    if not call.failed or (call.exit_code is None and call.output.lstrip().lower().startswith("error")):
        return call.output
    status = (
        {"output": call.output, "exit_code": call.exit_code} if call.exit_code else {"error": call.output}
    )
    return json.dumps(status, ensure_ascii=False)


def _quoted_at(transcript: Transcript, failure: Failure) -> int | None:
    """The first turn that holds the failure's quote or, since a repeated call was right to make once, the second."""
    quote, signal = failure.quote.strip("… "), failure.signals[0]

    def holds(turn: Turn) -> bool:
        if signal in WRONG_CALL:
            return _wrong_call(turn, failure) is not None
        texts = [turn.text, *map(spelled, turn.calls), *(call.output for call in turn.calls)]
        texts += judging.lines(replace(transcript, turns=(turn,))) if signal == "judge" else []
        return turn.role != "system" and any(quote in " ".join(text.split()) for text in texts)

    found = [position for position, turn in enumerate(transcript.turns) if quote and holds(turn)]
    return next(iter(found[signal == "repeat" :]), None)


def _wrong_call(turn: Turn, failure: Failure) -> Call | None:
    for call in turn.calls:
        erred = failure.signals[0] == "tool_error"
        shown = call.output if erred and call.output else spelled(call)
        if clipped(shown, QUOTE) == failure.quote and call.name == failure.tools[0]:
            return call
    return None


def _answer_before(turns: Sequence[Turn], position: int) -> int:
    """Where the agent began the answer that it had last given."""
    end = max((i for i in range(position) if turns[i].role == "assistant"), default=0)
    start = end
    while start > max(0, end - STEPS_BACK + 1) and turns[start - 1].role == "assistant":
        start -= 1
    return start


def _mended(turns: Sequence[Turn], wrong: Call) -> Call | None:
    """The same tool's call that then worked, before the user could say more."""
    calls = [call for turn in takewhile(lambda turn: turn.role != "user", turns) for call in turn.calls]
    others = (call for call in calls[calls.index(wrong) :] if call.arguments != wrong.arguments)
    worked = next((call for call in others if call.name == wrong.name and not is_error(call)), None)
    return worked if worked and is_error(wrong) and _is_plain(worked) else None


def _makes(call: Call) -> Row:
    arguments = {name: [value] for name, value in call.arguments.items()}
    return {"type": "tool_used", "tools": [call.name]} | ({"arguments": arguments} if _is_plain(call) else {})


def _is_plain(call: Call) -> bool:
    return all(
        len(value.split()) <= PLAIN_WORDS for value in call.arguments.values() if isinstance(value, str)
    )
