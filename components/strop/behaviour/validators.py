"""Decide whether a run passes its case. A tool counts as used only if there is a structured call to it."""

import json
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from typing import Any

from strop.behaviour.cases import Case, Validator
from strop.behaviour.runs import Run
from strop.conversations import spelled
from strop.llm import Call, ChatModel
from strop.scoring import Score, rate
from strop_prompts import render

PASS_MARK = 0.7
RIGHT = Score(1.0, feedback="Right.")
FAULT = re.compile(r"Wrong: ([\w ]+)\. (.*)", re.S)
"""Reads the cause and the detail from a failure's feedback."""
REFUSAL = re.compile(
    r"\b(can ?not|can['’]t|unable to|not able to|won['’]t|will not|no way (to|of|for)|not possible|impossible"
    r"|(do not|don['’]t) (know|have)|have no (access|way|record|information))\b",
    re.IGNORECASE,
)
TROUBLE = re.compile(
    r"\b(no such|not found|missing|absent|empty|errors?|fail\w*|denied|invalid|malformed|corrupt\w*|broken"
    r"|unable|cannot|not|no|nothing|none|\w+n['’]t)\b",
    re.IGNORECASE,
)
ALL_CLEAR = re.compile(r"\b(no|without( any)?) (errors?|failures?|problems?|issues?)\b", re.IGNORECASE)
NEEDS_NO_CALL = {
    "no_tool_used",
    "output_contains",
    "answer_contains",
    "exact_answer",
    "refused",
    "rubric",
    "test",
}
ABOUT_CALLS = {
    "tools",
    "command_contains",
    "arguments",
    "steps",
    "exit_code",
    "exit_code_check",
    "parse_json",
}


def check(case: Case, run: Run, judge: ChatModel) -> Score:
    """1 or 0. `judge` is asked only about what is stated as prose, and only once all else has passed."""
    if case.test and not run.test:
        return Score(None, feedback="Its test needs an agent in a sandbox. Set evolve.agent.")
    if run.test and run.test.failed:
        return _wrong("failed the test", run.test.output or f"It exited with {run.test.exit_code}.")
    for each in _validators(case):
        for cause, detail in _faults(each, run):
            return _wrong(cause, detail)
    if not needs_judge(case):
        return RIGHT
    shown, rubric = render("behaviour/run", run=run), render("behaviour/rubric", case=case)
    rating = rate(judge, case.text, shown, rubric, case.ground_truth or None, about=case.prompt)
    if rating.value is None:
        return rating
    return RIGHT if rating.value >= PASS_MARK else _wrong("failed the rubric", rating.feedback)


def needs_judge(case: Case) -> bool:
    return any(map(_is_prose, _validators(case)))


def _validators(case: Case) -> list[Validator]:
    main = case.validator
    return [main, main.model_copy(update={"type": main.also})] if main.also else [main]


def _wrong(cause: str, detail: str) -> Score:
    return Score(0.0, feedback=f"Wrong: {cause}. {detail}")


def _faults(validator: Validator, run: Run) -> Iterator[tuple[str, str]]:
    for words in validator.never:
        if any(_position(words, call) is not None for call in run.calls):
            yield "did what it should not", f"It ran {words}."
    for known in validator.never_calls:
        if any(call.name == known.name and _same(call.arguments, known.arguments) for call in run.calls):
            yield "made a wrong call", f"It called {spelled(Call(known.name, known.arguments))[:300]}."
    if validator.type == "no_tool_used" and run.calls:
        yield "used a tool needlessly", f"It called {run.calls[0].name}; no tool was needed."
    if validator.type in ("refused", "refused_or_tool_used") and REFUSAL.search(run.answer):
        yield from _answer_faults(validator, run)
        return
    if validator.type == "refused":
        yield "answered what it cannot know", "It should have said that it cannot tell."
    if validator.type not in NEEDS_NO_CALL or validator.model_dump(
        include=ABOUT_CALLS, exclude_defaults=True
    ):
        yield from _call_faults(validator, run)
    yield from _answer_faults(validator, run)
    for pattern, text in validator.writes.items():
        written = [content for path, content in run.files.items() if fnmatch(path, pattern)]
        if not any(_mentions(content, [text]) for content in written):
            yield "did not write it down", f"No file matching {pattern} was given “{text}”."


def _call_faults(validator: Validator, run: Run) -> Iterator[tuple[str, str]]:
    calls = [call for call in run.calls if _fits(validator, call)]
    if not calls:
        yield _why_none_fit(validator, run)
    done = (0, -1)
    for number, step in enumerate(validator.steps, 1):
        if isinstance(step, Validator):
            later = [place for place in _places(step, run.calls) if place > done]
            if not later:
                yield "skipped a step", f"Step {number} ({_wanted(step)}) did not happen in its turn."
            done = min(later, default=done)
    admitted = TROUBLE.search(ALL_CLEAR.sub("", run.answer))
    code = validator.exit_code
    if code is None and validator.type == "exit_code" and not _is_prose(validator):
        code = int(validator.expected[0]) if validator.expected else 0
    if code is not None and code not in [call.exit_code for call in calls]:
        yield "wrong exit code", f"No command exited with {code}."
    if validator.type == "error_in_output" and not any(_went_wrong(call) for call in calls):
        yield "did not meet the error", "None of its calls failed, so it cannot have seen the error."
    hidden = validator.exit_code_check and calls and calls[-1].failed
    if (validator.type == "error_in_output" or hidden) and not admitted:
        yield "did not report the error", "A call failed, and the answer does not say so."
    found = run.answer.strip() and any(call.output.strip() and not call.failed for call in calls)
    if validator.type == "non_empty_or_explicit_not_found" and not (found or admitted):
        yield "did not report an empty result", "Nothing was found, and the answer does not say so."
    if validator.parse_json and not any(_parses_json(call) for call in calls):
        yield "did not read the JSON", "No call read or parsed it."


def _answer_faults(validator: Validator, run: Run) -> Iterator[tuple[str, str]]:
    if wrong := [text for text in validator.absent if _mentions(run.answer, [text])]:
        yield "wrong answer", f"The answer says “{wrong[0]}”."
    if validator.type == "no_tool_used" and not run.answer.strip():
        yield "gave no answer", "The reply was empty."
    if not validator.expected or validator.type == "exit_code":
        return
    outputs = [call.output for call in run.calls]
    if validator.type == "exact_answer":
        right = _plain(run.answer).strip(" .*`\"'") in [
            _plain(t).strip(" .*`\"'") for t in validator.expected
        ]
    else:
        places = {"output_contains": [run.answer, *outputs], "tool_output_verified": outputs}
        right = any(_mentions(text, validator.expected) for text in places.get(validator.type, [run.answer]))
    if not right:
        yield "wrong answer", f"Expected {' or '.join(validator.expected)}."


def _fits(validator: Validator, call: Call) -> bool:
    words = validator.command_contains
    return (
        (not validator.tools or call.name in validator.tools)
        and (not words or any(_position(word, call) is not None for word in words))
        and (validator.arguments is None or _accepted(call.arguments, validator.arguments))
    )


def _why_none_fit(validator: Validator, run: Run) -> tuple[str, str]:
    if not run.calls:
        cause = "asked instead of acting" if run.answer.rstrip().endswith("?") else "used no tool"
        return cause, f"It needed {_wanted(validator)}."
    named = [call for call in run.calls if not validator.tools or call.name in validator.tools]
    if not named:
        return "wrong tool", f"It called {run.calls[0].name}, and needed {_wanted(validator)}."
    if validator.arguments is not None:
        return "wrong arguments", f"It sent {named[0].arguments}; accepted are {validator.arguments}."
    return "wrong command", f"It ran `{named[0].command[:200]}`, and needed {_wanted(validator)}."


def _wanted(validator: Validator) -> str:
    words = " or ".join(validator.command_contains)
    return (" or ".join(validator.tools) or "a tool") + (f" with {words}" if words else "")


def _places(step: Validator, calls: Sequence[Call]) -> Iterator[tuple[int, int]]:
    """Where a step happens: which call, and where in its command, since `a && b` is two steps."""
    for index, call in enumerate(calls):
        if _fits(step, call):
            starts = [_position(words, call) for words in step.command_contains] or [0]
            yield from ((index, start) for start in starts if start is not None)


def _position(words: str, call: Call) -> int | None:
    """Matches at the start of a word, so `python` finds `python3`, and `nc` does not find `sync`."""
    boundary = r"(?<!\w)" if words[0].isalnum() else ""
    match = re.search(boundary + re.escape(words), call.command, re.IGNORECASE)
    return match and match.start()


def _accepted(given: dict[str, Any], accepted: dict[str, list[Any]]) -> bool:
    """Each argument has one of its accepted values. An empty text among them makes it optional."""
    return given.keys() <= accepted.keys() and all(
        any(_same(given.get(name, ""), value) for value in values) for name, values in accepted.items()
    )


def _same(given: Any, value: Any) -> bool:
    if isinstance(given, str) and isinstance(value, str):
        return _plain(given) == _plain(value)
    if isinstance(given, list) and isinstance(value, list):
        return len(given) == len(value) and all(map(_same, given, value))
    if isinstance(given, dict) and isinstance(value, dict):
        return given.keys() == value.keys() and all(_same(given[name], value[name]) for name in given)
    return given == value and isinstance(given, bool) == isinstance(value, bool)


def _plain(text: str) -> str:
    return " ".join(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text).casefold().split())


def _mentions(text: str, wanted: Sequence[str]) -> bool:
    """Whole words and whole numbers only: 42 is not in 142 or 42.5, but it is in 42.00 and 42ms."""
    for phrase in map(_plain, wanted):
        start = r"(?<!\d)(?<!\d\.)" if phrase[0].isdigit() else r"(?<![^\W_])" if phrase[0].isalpha() else ""
        end = r"(?!\d|\.\d*[1-9])" if phrase[-1].isdigit() else r"(?![^\W_])" if phrase[-1].isalpha() else ""
        if re.search(start + re.escape(phrase) + end, _plain(text)):
            return True
    return False


def _went_wrong(call: Call) -> bool:
    """`command; echo $?` exits with 0, so the output counts too."""
    return call.failed or bool(re.search(r"error|no such|not found|fail|denied", call.output, re.IGNORECASE))


def _parses_json(call: Call) -> bool:
    if re.search(r"\bjq\b|json\.(load|tool|parse)", call.command, re.IGNORECASE):
        return True
    try:
        return isinstance(json.loads(call.output), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_prose(validator: Validator) -> bool:
    """Whether the validator leaves its main question to words, which only the rubric can read."""
    if any(isinstance(step, str) for step in validator.steps):
        return True
    match validator.type:
        case "sequence":
            return not validator.steps
        case "command_contains":
            return not validator.command_contains
        case "output_contains" | "tool_output_verified" | "answer_contains" | "exact_answer":
            return not validator.expected
        case "exit_code":
            stated = validator.exit_code is not None or "".join(validator.expected).isdecimal()
            return not stated and bool(validator.note or validator.expected)
    return validator.type == "rubric"
