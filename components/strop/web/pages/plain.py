"""Statistics in words that need no training. A verdict is kept for good, so older wordings are here too."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

from strop.release import Constraint, Estimate

NUMBER = r"[+-]?\d+(?:\.\d+)?"
INTERVAL = re.compile(rf"({NUMBER}) \[({NUMBER}), ({NUMBER})\]( points|%)?")
VAGUE_POINTS = 40
"""An interval that reaches this far below zero rules nothing out."""
CHECKS = {
    "prefers originals to spoiled copies": (
        "It is not easily fooled",
        "Good answers were damaged on purpose, such as by padding or cutting them. Each count is how often the "
        "original scored higher.",
    ),
    "not behind length alone|.*longer.*|.*length.*": ("It does more than prefer long answers", ""),
    "sharpens no worse": ("The answers that it picks are no worse", ""),
    "few unscored": ("Nearly every test example got a score", ""),
    "no category (clearly worse|drops)": ("No kind of example got worse", ""),
    "no .*(agent|rater|source|slice).*": ("It is not worse for any kind of user or label", ""),
    "latency": ("Callers do not wait too long", ""),
    "saves tokens": ("It costs less to run", ""),
    "test command": ("Your own tests pass", ""),
    "benchmark (.*)": (r"It is no worse on \1", ""),
}
REMARKS = {
    "graded by": "Scored by",
    "tested on": "Tested on",
    "traffic": "Reach",
    "left alone": "Left alone",
    "effect": "Effect",
    "cost": "Cost",
    "wait": "Wait",
}
FIGURES = {
    "accuracy": "Picks the better of two answers",
    "longer_wins": "…as always picking the longer one would",
    "lead_over_longer": "Its lead over picking the longer one",
    "thumbs_ranked": "Ranks a liked answer above a disliked one",
    "thumbs_ranked_by_length": "…as going by length alone would",
    "thumbs": "Foresees a thumb (100 is perfect, 75 is a coin toss)",
    "thumbs_base_rate": "…as expecting the usual share of thumbs up would",
    "thumbs_by_length": "…as going by length alone would",
}


@dataclass(frozen=True)
class Check:
    title: str
    outcome: Literal["passed", "failed", "unsettled"]
    detail: str


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def likely(found: Estimate, signed: bool = False) -> str:
    low, high = (f"{round(100 * end):{'+' if signed else ''}d}" for end in (found.low, found.high))
    return f"likely between {low} and {high}"


def spelled_out(text: str) -> str:
    """One of strop's own sentences, without its notation."""
    text = INTERVAL.sub(lambda found: "{0}{3} (likely between {1} and {2})".format(*found.groups("")), text)
    text = re.sub(r"(?<=until )\d{4}-\d\d-\d\d", lambda found: day(date.fromisoformat(found[0])), text)
    return re.sub(r"\bn=(\d+)", r"\1 examples", re.sub(r"(?<=\d) groups\b", " separate questions", text))


def check(constraint: Constraint) -> Check:
    """One that passed only because there was too little to fail it on is shown as unsettled."""
    title, method = constraint.name.capitalize(), ""
    for pattern, (wording, explanation) in CHECKS.items():
        if found := re.fullmatch(pattern, constraint.name):
            title, method = found.expand(wording), explanation
            break
    vague = any(float(low) <= -VAGUE_POINTS for _, low, _, _ in INTERVAL.findall(constraint.detail))
    detail = re.sub(r"^(\d+) checked$", r"\1 looked at, each by itself", spelled_out(constraint.detail))
    detail = f"{method} {detail[:1].upper()}{detail[1:]}".strip()
    if constraint.passed is False:
        return Check(title, "failed", detail)
    return Check(title, "passed" if constraint.passed and not vague else "unsettled", detail)
