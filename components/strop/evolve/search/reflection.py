"""Ask the reflection model for a better text: one rule to add, or a rewrite."""

from collections.abc import Sequence

from strop.behaviour import Case
from strop.conversations import clipped
from strop.evolve.search.constraints import Breach, Constraints
from strop.evolve.search.proposals import Rewrite, Rewrites, Rule, proposed
from strop.evolve.search.rollouts import Rollout
from strop.evolve.targets.target import WHOLE, Parts
from strop.llm import SEVERAL, ChatModel, Request, in_structure, redact
from strop.store import key
from strop_prompts import render

SHOWN = 1500
REWRITE_EVERY = 3
RULE_ROOM = 200


def reflect(
    model: ChatModel,
    constraints: Constraints,
    parts: Parts,
    tried: Sequence[tuple[Case, Rollout]],
    refused: Breach | None,
    number: int,
) -> Parts | Breach:
    """A search's `number`th proposal.

    Most are one more rule: a small model can write that, and it loses nothing of a long text. Only a rewrite can
    take out what is wrong, so every third is one, and so is any for which the text has no room to grow.
    """
    target, settings = constraints.target, constraints.settings
    room = {name: constraints.room(name) for name in parts}
    rule = bool(target.takes_rules and number % REWRITE_EVERY)
    rule = rule and target.size(parts[WHOLE]) + RULE_ROOM <= room[WHOLE]
    examples = [
        {
            "task": _task(case),
            "answer": clipped(redact(found.answer), SHOWN),
            "feedback": redact(_feedback(case, found)),
        }
        for case, found in tried
    ]
    prompt = render(
        target.reflection,
        kind=target.kind,
        parts=parts,
        around=target.around(),
        room=room,
        examples=examples,
        refused=refused,
        rule=rule,
    )
    longest = (
        settings.evolve.reflection_tokens or settings.chat.max_tokens + sum(map(len, parts.values())) // 3
    )
    sample = key(settings.evolve.seed, number) % 2**31
    request = Request([{"role": "user", "content": prompt}], longest, sample=sample, about=SEVERAL)
    shape = Rule if rule else Rewrite if list(parts) == [WHOLE] else Rewrites
    return proposed(parts, model.complete(in_structure(request, shape)), rule)


def _feedback(case: Case, found: Rollout) -> str:
    """A caller's complaint says what a scorer may not."""
    return (
        f"{found.feedback} {case.failure_example}"
        if case.conversation and case.failure_example
        else found.feedback
    )


def _task(case: Case) -> str:
    """Of a long request the end, which holds the question and what came just before it."""
    return clipped(redact(case.text)[-SHOWN:] if case.messages else redact(case.prompt), SHOWN)
