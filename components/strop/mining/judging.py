"""An LLM reads a transcript and says what went wrong, if anything did."""

import re

from strop.conversations import Finding, Transcript, clipped, spelled
from strop.llm import Reply, Request
from strop.mining.signals import QUOTE
from strop_prompts import render

WEIGHT = 0.85
MAX_CHARACTERS = 12_000
FIELD = re.compile(r"^\W*(verdict|category|failure|root cause|quote)[*\"]*:[* ]*(.*)$", re.I | re.M)
CATEGORIES = (
    "mandatory_tool",
    "act_dont_ask",
    "no_hallucination",
    "verification",
    "prerequisite",
    "path_accuracy",
    "context_grounding",
    "auth_state",
    "remembering",
)


def lines(transcript: Transcript) -> list[str]:
    """The conversation in short. A very long one keeps its start and its end."""
    found = []
    for turn in transcript.turns:
        if turn.text.strip():
            found.append(f"{turn.role}: {clipped(turn.text, 800)}")
        found += [f"tool: {clipped(spelled(c), 300)} -> {clipped(c.output, 300)}" for c in turn.calls]
    if sum(map(len, found)) <= MAX_CHARACTERS:
        return found
    head, tail, room = found[:4], [], MAX_CHARACTERS - sum(map(len, found[:4]))
    for line in reversed(found[4:]):
        if (room := room - len(line)) < 0:
            break
        tail.append(line)
    return [*head, "(turns left out)", *reversed(tail)]


def request(transcript: Transcript) -> Request:
    prompt = render("mining/judge", lines=lines(transcript))
    return Request([{"role": "user", "content": prompt}], temperature=0, about=transcript.task)


def judgement(transcript: Transcript, reply: Reply) -> tuple[Finding, ...] | None:
    """One finding, or none if it went well. None if the reply is no verdict."""
    fields = {name.lower(): value.strip(' ",') for name, value in FIELD.findall(reply.text)}
    verdict = re.match(r"(fail|succe)\w*\W*$", fields.get("verdict", "").lower())
    if reply.finish == "length" or not verdict:
        return None
    if verdict[1] == "succe":
        return ()
    shown, quote = lines(transcript), " ".join(fields.get("quote", "").split())
    # A quote that the judge made up is no evidence.
    if not quote or not any(quote in line for line in shown):
        quote = shown[-1] if shown else ""
    category = fields.get("category", "").lower()
    return (
        Finding(
            "judge",
            WEIGHT,
            category if category in CATEGORIES else "other",
            clipped(fields.get("failure") or "The judge found that it failed", QUOTE),
            clipped(fields.get("root cause") or "The judge gave no cause", QUOTE),
            clipped(quote, QUOTE),
        ),
    )
