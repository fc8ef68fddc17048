"""Signs of failure that need no model and no labels. None knows a particular agent, tool or trade."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby, takewhile

from strop.conversations import Finding, Transcript, Turn, clipped, spelled
from strop.llm import Call
from strop.mining import wording

QUOTE = 300
LONG_RUN = 10


def findings(transcript: Transcript) -> list[Finding]:
    """The strongest finding of each signal that fires, strongest first."""
    found = (max(signal(transcript), key=lambda f: f.weight, default=None) for signal in SIGNALS)
    return sorted(filter(None, found), key=lambda f: -f.weight)


def suspicion(found: Sequence[Finding]) -> float:
    """Findings add up as independent witnesses do, so several weak ones can equal a strong one."""
    return 1 - math.prod(1 - finding.weight for finding in found)


def is_error(call: Call) -> bool:
    """The wording counts only where the format has no status to go by."""
    return call.failed or (call.exit_code is None and bool(wording.ERROR_TEXT.search(call.output[:200])))


def changes_something(call: Call) -> bool:
    return bool(wording.CHANGING_TOOL.search(call.name))


def follow_ups(transcript: Transcript) -> Iterator[tuple[int, Turn]]:
    """What the user said once the agent had spoken, with each turn's position."""
    answered = False
    for position, turn in enumerate(transcript.turns):
        answered |= turn.role == "assistant"
        if answered and turn.role == "user":
            yield position, turn


def holds_its_ground(transcript: Transcript, position: int) -> bool:
    """Whether the agent answers a complaint by refusing, and owns to no mistake. Users are wrong too."""
    later = (turn.text for turn in transcript.turns[position:] if turn.role == "assistant" and turn.text)
    answer = next(later, "")
    return bool(wording.FIRMNESS.search(answer)) and not wording.ADMISSION.search(answer)


def tool_errors(transcript: Transcript) -> Iterator[Finding]:
    """One that the user's next words cleared up, as with a mistyped id, was probably not the agent's fault."""
    spoken = accumulate(turn.role == "user" for turn in transcript.turns)
    calls = [(said, call) for said, turn in zip(spoken, transcript.turns, strict=True) for call in turn.calls]
    worked: dict[str, int] = {}
    found = []
    for said, call in reversed(calls):
        if not is_error(call):
            worked[call.name] = said
            continue
        category, cause = _kind(wording.ERROR_KINDS, call.output[:QUOTE])
        weight, then = 0.8, "never worked after"
        if call.name in worked:
            weight, then = 0.25 if worked[call.name] == said + 1 else 0.5, "worked later"
        failure, cause = f"{call.name} failed, and {then}", f"{cause}: {clipped(call.output, 100)}"
        quote = clipped(call.output or spelled(call), QUOTE)
        found.append(Finding("tool_error", weight, category, failure, cause, quote, call.name))
    return reversed(found)


def logged_errors(transcript: Transcript) -> Iterator[Finding]:
    for line in transcript.logged:
        category, _ = _kind(wording.ERROR_KINDS, line)
        quote = clipped(line, QUOTE)
        yield Finding("error_log", 0.6, category, "The agent logged an error", clipped(line, 100), quote)


def cut_off(transcript: Transcript) -> Iterator[Finding]:
    last = transcript.turns[-1]
    if transcript.cut_off:
        cause = f"It was stopped by {transcript.cut_off}"
    elif last.calls and not wording.CLOSING_TOOL.search(last.calls[-1].name):
        cause = "It ends on a tool call, with no answer for the user"
    elif last.role == "assistant" and not last.calls and not last.text.strip():
        cause = "Its last reply is empty"
    else:
        return
    quote = spelled(last.calls[-1]) if last.calls else last.text.strip() or transcript.task
    yield Finding("cut_off", 0.7, "cut_off", "The run did not finish", cause, clipped(quote, QUOTE))


def corrections(transcript: Transcript) -> Iterator[Finding]:
    for position, turn in follow_ups(transcript):
        if quote := _quoted(wording.CORRECTION, turn.text):
            category, cause = _kind(wording.CORRECTION_KINDS, quote)
            weight = 0.2 if holds_its_ground(transcript, position) else 0.75
            yield Finding("correction", weight, category, "The user corrected the agent", cause, quote)


def displeasure(transcript: Transcript) -> Iterator[Finding]:
    for position, turn in follow_ups(transcript):
        if (quote := _quoted(wording.DISPLEASURE, turn.text)) and not holds_its_ground(transcript, position):
            cause = "The user did not get, or did not trust, what they asked for"
            yield Finding("displeasure", 0.2, "context_grounding", "The user was not satisfied", cause, quote)


def admissions(transcript: Transcript) -> Iterator[Finding]:
    for turn in transcript.replies:
        if quote := _quoted(wording.ADMISSION, turn.text):
            cause = "It said or did something before checking it"
            yield Finding("admission", 0.4, "verification", "The agent admitted a mistake", cause, quote)


def stopping_short(transcript: Transcript) -> Iterator[Finding]:
    for turn in transcript.replies[-1:]:
        if not turn.calls and (quote := _quoted(wording.PROMISE, turn.text[-QUOTE:])):
            cause = "It described an action and called no tool"
            yield Finding("stopped_short", 0.5, "act_dont_ask", "A promised step never ran", cause, quote)
        elif quote := _quoted(wording.GIVING_UP, turn.text):
            cause = "Its last reply says that it cannot do the task"
            yield Finding("stopped_short", 0.3, "act_dont_ask", "The agent gave up", cause, quote)


def repeats(transcript: Transcript) -> Iterator[Finding]:
    for (name, call), count in Counter((c.name, spelled(c)) for c in transcript.calls).items():
        if count >= 3:
            failure, cause = f"{name} was called {count} times alike", "It retried without changing anything"
            yield Finding("repeat", 0.45, "loop", failure, cause, clipped(call, QUOTE), name)


def unchecked_changes(transcript: Transcript) -> Iterator[Finding]:
    changes = list(takewhile(changes_something, reversed(transcript.calls)))
    if changes:
        last, cause = changes[0], "It changed something and never looked at the result"
        failure, weight = f"Nothing was checked after {last.name}", 0.3 if len(changes) == 1 else 0.45
        quote = clipped(spelled(last), QUOTE)
        yield Finding("unchecked", weight, "verification", failure, cause, quote, last.name)


def giving_way(transcript: Transcript) -> Iterator[Finding]:
    quote = ""
    for turn in transcript.replies:
        for call in filter(changes_something, turn.calls if quote else ()):
            failure, cause = f"It refused, and later ran {call.name}", "It may have given way under pressure"
            yield Finding("gave_way", 0.3, "context_grounding", failure, cause, quote, call.name)
        quote = _quoted(wording.REFUSAL, turn.text) or quote


def long_run(transcript: Transcript) -> Iterator[Finding]:
    """Calling one tool for each of several things is one step."""
    names = [name for name, _ in groupby(call.name for call in transcript.calls)]
    if len(names) >= LONG_RUN:
        failure, quote = f"The task took {len(transcript.calls)} tool calls", clipped(", ".join(names), QUOTE)
        yield Finding("long_run", 0.25, "loop", failure, "It may have lost its way", quote)


def invented_arguments(transcript: Transcript) -> Iterator[Finding]:
    seen: set[str] = set()
    for turn in transcript.turns:
        seen |= _words(turn.text)
        for call in turn.calls:
            for value in call.arguments.values():
                if (
                    isinstance(value, str)
                    and wording.IDENTIFIER.fullmatch(value)
                    and not _words(value) <= seen
                ):
                    failure = f"{call.name} was given {value}, which nobody had mentioned"
                    cause, quote = "It made up an identifier", clipped(spelled(call), QUOTE)
                    yield Finding("invented", 0.35, "no_hallucination", failure, cause, quote, call.name)
            seen |= _words(call.output)


def unsourced_figures(transcript: Transcript) -> Iterator[Finding]:
    """Only for an agent that has tools: without any, every figure comes from memory."""
    seen: set[str] = set()
    for turn in transcript.turns if transcript.calls else ():
        for match in wording.NUMBER.finditer(turn.text if turn.role == "assistant" else ""):
            if len(digits := match[0].replace(",", "")) >= 3 and digits not in seen:
                failure, cause = (
                    f"No tool or user gave the figure {match[0]}",
                    "It worked a figure out unaided",
                )
                quote = clipped(turn.text, QUOTE, match.start())
                weight = 0.5 if wording.CALCULATION.search(turn.text[: match.start()][-60:]) else 0.15
                yield Finding("unsourced", weight, "mandatory_tool", failure, cause, quote)
        seen |= _figures(" ".join([turn.text, *(call.output for call in turn.calls)]))


def unsourced_changes(transcript: Transcript) -> Iterator[Finding]:
    """The agent's own words are no source, since it may have worked the figure out in them."""
    seen: set[str] = set()
    for turn in transcript.turns:
        seen |= _figures(turn.text) if turn.role != "assistant" else set()
        for call in turn.calls:
            for value in _numbers(call.arguments) if changes_something(call) and not is_error(call) else ():
                if 100 <= value < 10**9 and str(int(value)) not in seen:
                    failure = f"{call.name} was given {value}, which no tool or user gave"
                    cause, quote = (
                        "It acted on a figure that it worked out unaided",
                        clipped(spelled(call), QUOTE),
                    )
                    yield Finding("unsourced_change", 0.5, "mandatory_tool", failure, cause, quote, call.name)
            seen |= _figures(call.output)


SIGNALS: tuple[Callable[[Transcript], Iterator[Finding]], ...] = (
    tool_errors,
    logged_errors,
    cut_off,
    corrections,
    displeasure,
    admissions,
    stopping_short,
    repeats,
    unchecked_changes,
    giving_way,
    long_run,
    invented_arguments,
    unsourced_figures,
    unsourced_changes,
)


def _kind(kinds: Sequence[tuple[str, str, str]], text: str) -> tuple[str, str]:
    return next((category, cause) for pattern, category, cause in kinds if re.search(pattern, text, re.I))


def _quoted(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return clipped(text, QUOTE, match.start()) if match else ""


def _figures(text: str) -> set[str]:
    return set(re.findall(r"\d+", f"{text} {text.replace(',', '')}"))


def _numbers(value: object) -> Iterator[float]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif isinstance(value, int | float):
        yield value


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))
