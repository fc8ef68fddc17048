"""Candidate answers: given, sampled or rewritten. One that fails is kept with its reason, and never scored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.llm import ChatModel, PromptTooLong, Reply, Request
from strop.sharpen.callers import CallerTask
from strop.sharpen.tasks import Task
from strop.sharpen.templates import rewritten

GIVEN, SAMPLE = "given", "sample"


@dataclass(frozen=True)
class Candidate:
    text: str
    source: str = GIVEN
    """`given`, `sample`, or a template's name."""
    model: str = ""
    score: float | None = None
    failure: str | None = None
    review: str = ""
    """What a template wrote around the answer, or what the judge said of it."""
    tokens: int = 0
    seconds: float = 0.0
    sent: Sequence[Mapping[str, Any]] = ()
    logprob: float | None = None
    action: str = ""
    """The tools that it calls and their arguments, spelled alike whenever they are the same."""


def candidate_of(reply: Reply, task: Task | None, model: str, source: str = SAMPLE) -> Candidate:
    """`source` is `sample`, or the template that made the request."""
    text, review = (reply.transcript, "") if source == SAMPLE else rewritten(reply)
    calls = reply.tool_calls if source == SAMPLE else ()
    failure = None if text else "The reply held no answer."
    if reply.finish == "length":
        failure = f"The reply was cut at {reply.completion_tokens} tokens. Raise chat.max_tokens."
    elif text and isinstance(task, CallerTask):
        failure = task.breach(text, calls)
    action = " ".join(sorted(json.dumps([call.name, call.arguments], sort_keys=True) for call in calls))
    spent = (reply.tokens, reply.seconds)
    return Candidate(text, source, model, None, failure, review, *spent, logprob=reply.logprob, action=action)


def generate(
    model: ChatModel, name: str, request: Request, task: Task | None = None, source: str = SAMPLE
) -> Candidate:
    """`name` is the model's."""
    try:
        made = candidate_of(model.complete(request), task, name, source)
    except PromptTooLong as error:
        made = Candidate("", source, name, failure=str(error))
    return replace(made, sent=request.messages)
