"""An LLM as judge: a score by a rubric, or a preference asked in both orders."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from strop.errors import StropError
from strop.llm import ChatModel, PromptTooLong, Request, concurrently
from strop.scoring.scorer import Answer, EachAlone, Identity, Question, Score, Scorer
from strop.store import key
from strop_prompts import render

TRIES = 2
NOISE = 0.1
SCORE = re.compile(r"\bscore\W{0,8}(10|\d(?:\.\d+)?)(?!\.?\d)(?!\s*(?:/|out of)\s*(?!10\b)\d)", re.IGNORECASE)
WINNER = re.compile(r"(?i:\bwinner\W{0,8}(?:answer )?)(A|B|(?i:tie))\b")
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
    model: ChatModel, task: str, answer: str, rubric: str | None = None, reference: str | None = None
) -> Score:
    """Score an answer from 0 to 1. `reference` says what a right answer holds, where that is known."""
    try:
        score, feedback, tokens = _ask(
            model, "rate", SCORE, task, rubric=rubric, reference=reference, answer=_without_pleas(answer)
        )
    except (NoVerdict, PromptTooLong) as error:
        return Score(None, feedback=str(error))
    return Score(float(score) / 10, NOISE, feedback, tokens)


def compare(model: ChatModel, task: str, a: str, b: str, rubric: str | None = None) -> Preference:
    """An answer is preferred only if it wins in both orders."""
    a, b = _without_pleas(a), _without_pleas(b)
    if a == b:
        return Preference("tie", "The answers are the same.", 0)
    (first, feedback, tokens), (second, _, more) = concurrently(
        lambda shown: _ask(model, "compare", WINNER, task, rubric=rubric, first=shown[0], second=shown[1]),
        [(a, b), (b, a)],
        concurrency=1,
    )
    if (first, second) == ("A", "B"):
        return Preference("a", feedback, tokens + more)
    return Preference("b" if (first, second) == ("B", "A") else "tie", feedback, tokens + more)


def _ask(
    model: ChatModel, template: str, verdict: re.Pattern[str], task: str, **texts: Any
) -> tuple[str, str, int]:
    """The last verdict in the judge's reply, the rest of the reply, and the tokens spent."""
    # Made from the texts, so that none of them can hold the line that ends its own quotation.
    fence = f"{abs(key(task, sorted(texts.items()))) % 16**8:08x}"
    messages = [{"role": "user", "content": render(f"judge/{template}", task=task, fence=fence, **texts)}]
    tokens = 0
    for attempt in range(TRIES):
        reply = model.complete(Request(messages, temperature=0.7 * attempt, sample=attempt, about=task))
        tokens += reply.tokens
        if reply.finish == "stop" and (found := list(verdict.finditer(reply.text))):
            feedback = reply.text[: found[-1].start()].strip(" *#\n") or reply.text
            return found[-1][1], feedback, tokens
    raise NoVerdict(
        f"The judge gave no verdict in {TRIES} tries; it last said {reply.text[-100:]!r}. "
        "Set chat.judge_model to a stronger model, or raise chat.max_tokens."
    )


def _without_pleas(answer: str) -> str:
    sentences = re.split(r"(?<=[.!?] )|(?<=\n)", answer)
    return "".join(sentence for sentence in sentences if not PLEA.search(sentence)).strip()
