"""Ask the reflection model for a better text, and read what it wrote."""

import re
from collections.abc import Sequence

from strop.behaviour import Case
from strop.conversations import clipped
from strop.evolve.search.constraints import Breach, Constraints
from strop.evolve.search.rollouts import Rollout
from strop.evolve.targets.prompt import FRONT_MATTER
from strop.evolve.targets.target import WHOLE, Parts
from strop.llm import Reply, Request
from strop_prompts import render

SHOWN = 1500
NAMED = re.compile(r"<text name=[\"']([^\"']+)[\"']>(.*?)</text>", re.S)
TAGGED = re.compile(r"<text(?: [^>]*)?>(.*)</text>", re.S)
# Only a fence around the whole reply is wrapping. Any other belongs to the text.
FENCED = re.compile(r"\A(?:[^\n]*:\s*\n)?(`{3,})(?:markdown|md|text|jinja)?\n(.*)\n\1\Z", re.S)


def request(
    constraints: Constraints,
    parts: Parts,
    tried: Sequence[tuple[Case, Rollout]],
    refused: Breach | None,
    sample: int,
) -> Request:
    target, settings = constraints.target, constraints.settings
    examples = [
        {
            "task": _task(case),
            "answer": clipped(found.answer, SHOWN),
            "feedback": found.feedback,
        }
        for case, found in tried
    ]
    prompt = render(
        target.reflection,
        kind=target.kind,
        parts=parts,
        around=target.text({WHOLE: "[the text goes here]"}) if target.section else "",
        room={name: constraints.room(name) for name in parts},
        examples=examples,
        refused=refused,
    )
    messages = [{"role": "user", "content": prompt}]
    longest = (
        settings.evolve.reflection_tokens or settings.chat.max_tokens + sum(map(len, parts.values())) // 3
    )
    return Request(messages, longest, sample=sample, about=tried[0][0].prompt)


def _task(case: Case) -> str:
    """The end of a long request, which holds the question and what came just before it."""
    return clipped(case.text[-SHOWN:] if case.messages else case.prompt, SHOWN)


def proposed(parts: Parts, reply: Reply) -> Parts | Breach:
    """The parts with the reply's rewrites in them, or why there are none."""
    text = reply.text.replace("\r\n", "\n")
    if reply.finish == "length" or not text:
        return Breach("unfinished", "the reply was empty or cut short")
    if list(parts) != [WHOLE]:
        named = {name: body.strip() for name, body in NAMED.findall(text)}
        if not named or named.keys() - parts.keys():
            return Breach("structure", "each <text name=…> must name one of the descriptions")
        return parts | named
    if tagged := TAGGED.search(text):
        text = tagged[1]
    elif fenced := FENCED.match(text):
        text = fenced[2]
    return {WHOLE: FRONT_MATTER.sub("", text.strip()).strip()}
