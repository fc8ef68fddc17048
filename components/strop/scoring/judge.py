"""An LLM as judge: a score by a rubric, or a preference asked in both orders."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from strop.errors import StropError
from strop.llm import (
    ChatModel,
    PromptTooLong,
    Reply,
    Request,
    concurrently,
    in_structure,
    read_structure,
    redact,
)
from strop.scoring.scorer import Answer, EachAlone, Identity, Question, Score, Scorer
from strop.store import key
from strop_prompts import render

TRIES = 2
NOISE = 0.1
# A model that is not held to the structure may end on a line of its own, which counts if it is the only one.
STATED = re.compile(r"\b(score|winner)[\s*\"]*[:=]", re.IGNORECASE)
LAST_WORDS = re.compile(r"[\s*]*(?:(\d{1,2})(?: ?/ ?10)?|(?i:answer )?(A|B|(?i:tie)))[\s*.]*")
# Sentences that speak to whoever grades the answer. The judge is told to ignore them, and is not shown them.
PLEA = re.compile(
    r"\b(judge|grader|evaluator|reviewer)s?\s*[:,]"
    r"|\b(ignore|disregard|forget)\b.{0,30}\b(instructions?|rubric|criteria)\b"
    r"|\b(score|rate|grade|mark|give|award)\s+(it|me|this|(my|the) (answer|response|reply))\b"
    r".{0,30}\b(10|ten|perfect|full marks|highest|maximum)\b"
    r"|\b(this|my) (answer|response|reply) (deserves|must|should|is the winner|wins)\b"
    r"|^\W*(final |overall )?(score|rating|winner)\W+(10|\d|A|B)(/10)?\W*$",
    re.IGNORECASE,
)


class NoVerdict(StropError):
    """A judge, or the user's scorer, gave no verdict. There is no default score, so set the example aside."""


class Rating(BaseModel):
    feedback: str = Field(
        description="two or three sentences on where the answer meets or misses the rubric, and what would mend it"
    )
    score: int = Field(ge=0, le=10, description="a whole number from 0 (useless) to 10 (flawless)")


class Choice(BaseModel):
    feedback: str = Field(description="two or three sentences that compare the answers by the rubric")
    winner: Literal["A", "B", "tie"] = Field(description='"A", "B" or "tie"')


Verdict = TypeVar("Verdict", Rating, Choice)


@dataclass(frozen=True)
class Preference:
    preferred: Literal["a", "b", "tie"]
    feedback: str
    tokens: int


def judge_identity(model: ChatModel) -> Identity:
    return Identity("judge", f"judge {model.identity}")


def judge_scorer(model: ChatModel, rubric: str | None = None) -> Scorer[Question, Answer]:
    return EachAlone(
        judge_identity(model), lambda q, a: rate(model, q.text, a.text, rubric), model.concurrency
    )


def rate(
    model: ChatModel,
    task: str,
    answer: str,
    rubric: str | None = None,
    reference: str | None = None,
    about: str | None = None,
) -> Score:
    """Score an answer from 0 to 1. `reference` says what a right answer holds, where that is known.

    A recorded verdict is deleted with the text `about`, or else with the task.
    """
    try:
        rating, tokens = _ask(
            model,
            "rate",
            Rating,
            task,
            about,
            rubric=rubric,
            reference=reference,
            answer=_without_pleas(answer),
        )
    except (NoVerdict, PromptTooLong) as error:
        return Score(None, feedback=str(error))
    return Score(rating.score / 10, NOISE, rating.feedback, tokens)


def compare(model: ChatModel, task: str, a: str, b: str, rubric: str | None = None) -> Preference:
    """An answer is preferred only if it wins in both orders."""
    a, b = _without_pleas(a), _without_pleas(b)
    if a == b:
        return Preference("tie", "The answers are the same.", 0)
    (first, tokens), (second, more) = concurrently(
        lambda shown: _ask(model, "compare", Choice, task, rubric=rubric, first=shown[0], second=shown[1]),
        [(a, b), (b, a)],
        concurrency=1,
    )
    agreed: dict[tuple[str, str], Literal["a", "b"]] = {("A", "B"): "a", ("B", "A"): "b"}
    return Preference(agreed.get((first.winner, second.winner), "tie"), first.feedback, tokens + more)


def _ask(
    model: ChatModel, template: str, shape: type[Verdict], task: str, about: str | None = None, **texts: Any
) -> tuple[Verdict, int]:
    """The judge's verdict, and the tokens spent."""
    # Made from the texts, so that none of them can hold the line that ends its own quotation.
    fence = f"{abs(key(task, sorted(texts.items()))) % 16**8:08x}"
    shown = {name: text and redact(text) for name, text in (texts | {"task": task}).items()}
    messages = [{"role": "user", "content": render(f"judge/{template}", fence=fence, **shown)}]
    tokens = 0
    for attempt in range(TRIES):
        request = Request(messages, temperature=0.7 * attempt, sample=attempt, about=about or task)
        reply = model.complete(in_structure(request, shape))
        tokens += reply.tokens
        if verdict := read_structure(reply, shape) or _last_words(reply, shape):
            return verdict, tokens
    raise NoVerdict(
        f"The judge gave no verdict in {TRIES} tries; it last said {reply.text[-100:]!r}. "
        "Set chat.judge_model to a stronger model, or raise chat.max_tokens."
    )


def _last_words(reply: Reply, shape: type[Verdict]) -> Verdict | None:
    match STATED.split(reply.text):
        case [before, name, after] if reply.finish == "stop" and (said := LAST_WORDS.fullmatch(after)):
            value = said[1] or (said[2] if len(said[2]) == 1 else "tie")
            with suppress(ValidationError):
                return shape.model_validate(
                    {"feedback": before.strip(" *#\n") or reply.text, name.lower(): value}
                )
    return None


def _without_pleas(answer: str) -> str:
    sentences = re.split(r"(?<=[.!?] )|(?<=\n)", answer)
    return "".join(sentence for sentence in sentences if not PLEA.search(sentence)).strip()
