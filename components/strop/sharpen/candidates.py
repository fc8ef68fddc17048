"""Candidate answers: given, sampled or rewritten. One that fails is kept with its reason, and never scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.llm import ChatModel, PromptTooLong, Request
from strop.sharpen.templates import final_answer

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


def generate(model: ChatModel, name: str, request: Request, source: str = SAMPLE) -> Candidate:
    """`name` is the model's, and `source` is `sample` or the template that made the request."""
    made = Candidate("", source, name, sent=request.messages)
    try:
        reply = model.complete(request)
    except PromptTooLong as error:
        return replace(made, failure=str(error))
    text = reply.text if source == SAMPLE else final_answer(reply.text)
    failure = None if text else "The reply held no answer."
    if reply.finish == "length":
        failure = f"The reply was cut at {reply.completion_tokens} tokens. Raise chat.max_tokens."
    return replace(
        made,
        text=text,
        failure=failure,
        review=reply.text.replace(text, "…").strip() if text and text != reply.text else "",
        tokens=reply.tokens,
        seconds=reply.seconds,
        logprob=reply.logprob,
    )
