"""What a goal has, what stands between it and the next verdict on a reward model, and the best next step."""

from collections.abc import Collection
from dataclasses import dataclass

from strop.conversations import count_conversations
from strop.labels import agreement_with_people, labels_a_day
from strop.release import (
    FEWEST_TO_CORRECT,
    POLICY,
    REWARD,
    Estimate,
    Supply,
    assets,
    estimate,
    gate,
    history,
    ledger,
    rounded,
)
from strop.reward.arrivals import growth, stored
from strop.store import Store

FEWEST_CONVERSATIONS = 100
"""Fewer give too few pairs for `strop learn` to train on."""


@dataclass(frozen=True)
class Wait:
    reason: str
    """What blocks the next verdict, in a sentence."""
    have: int
    """The labels so far that count towards it."""
    needed: int
    """About how many more it takes. 0 says that `strop run` can give a verdict now."""
    a_day: float
    """How many have lately arrived in a day; 0 if that is not known."""
    days: int | None
    forecast: str
    """`needed`, `a_day` and `days` in a sentence; empty if nothing is needed."""


@dataclass(frozen=True)
class Step:
    why: str
    command: str


@dataclass(frozen=True)
class Outlook:
    conversations: int
    labels: dict[str, int]
    """By origin."""
    labels_a_day: float
    """From people and checks."""
    agreement: dict[str, Estimate]
    """How often `checks` and the `judge` prefer the answer that a person preferred, where both have said."""
    challenger: gate.RunningTest | None
    """The online test against the reward model in use, once a new label has opened it."""
    wait: Wait
    step: Step


def outlook(store: Store) -> Outlook:
    conversations, labels, rates = count_conversations(store), stored(store), labels_a_day(store)
    agreement = {
        row["origin"]: estimate(row["same"], row["groups"])
        for row in (agreement_with_people(store) if 0 < labels["people"] < sum(labels.values()) else ())
        if row["origin"] != "people"
    }
    wait = _wait(store, labels, rates)
    unchecked = bool(labels["judge"]) and getattr(agreement.get("judge"), "groups", 0) < FEWEST_TO_CORRECT
    step = _step(store, wait, conversations, labels, unchecked)
    champion = assets.champions(store).get(REWARD.name)
    test = None if champion is None else gate.open_test(store, REWARD.name, champion)
    return Outlook(conversations, labels, rates["people"] + rates["checks"], agreement, test, wait, step)


def _wait(store: Store, labels: dict[str, int], rates: dict[str, float]) -> Wait:
    def waiting(reason: str, origins: Collection[str], needed: int, purpose: str) -> Wait:
        have, rate = (sum(counts[origin] for origin in origins) for counts in (labels, rates))
        supply = Supply("labels", per_day=rate)
        forecast = f"About {supply.words(needed)} {purpose}." if needed else ""
        return Wait(reason, int(have), needed, rate, supply.days(needed), forecast)

    settings, total = store.settings, sum(labels.values())
    fewest = settings.validation.fewest(inherited=settings.train.start_from is not None)
    if total < fewest:
        return waiting(f"Training needs {fewest} labels.", labels, fewest - total, "would allow a first run")
    grown = growth(store, labels)
    verdict = grown.verdict
    reason = "The labels have grown little since the reward model was last trained."
    if verdict and verdict.outcome != "better":
        reason = f"The last verdict was {verdict.outcome}. {verdict.finding}"
    origins = verdict.notes["labels from"] if verdict else [origin for origin in labels if labels[origin]]
    left = ((verdict and verdict.more_needed) or 0) - sum(grown.new[o] for o in origins)
    if grown.due(settings) or (verdict and verdict.more_needed and left <= 0):
        return waiting("There are enough labels for a new verdict.", origins, 0, "")
    if left > 0:
        return waiting(reason, origins, rounded(left), "should settle it")
    soonest = min(origins, key=lambda origin: grown.missing(origin, settings) / (rates[origin] + 1e-9))
    return waiting(reason, [soonest], grown.missing(soonest, settings), "would bring the next try")


def _step(store: Store, wait: Wait, conversations: int, labels: dict[str, int], unchecked: bool) -> Step:
    """`unchecked` says that there are a judge's labels, and too few of people's on the same pairs."""
    settings, champions = store.settings, assets.champions(store)
    if proposals := ledger.pending(store):
        return Step("A proposal is waiting for your decision.", f"strop approve {proposals[-1].id}")
    if not wait.needed:
        return Step("Train a reward model on the labels, and have it judged.", "strop run")
    if unchecked:
        why = f"Compare {FEWEST_TO_CORRECT} pairs or more on the review pages, to show how far the judge is right."
        return Step(why, "strop up")
    if REWARD.name in champions and POLICY.name not in champions and not history.tried(store, POLICY.name):
        return Step("Put the reward model to work: find out which way of sharpening pays.", "strop tune")
    if conversations >= FEWEST_CONVERSATIONS and not (labels["checks"] or labels["judge"]):
        if settings.scorer.by or settings.chat.judge_model:
            grader = "your scorer" if settings.scorer.by else "the judge"
            return Step(f"Let {grader} label the logs, with no wait for people.", "strop learn")
        why = "Label the logs with a Python function of yours, or leave out --by to have your LLM judge them."
        return Step(why, "strop learn --by FILE.py:FUNCTION")
    if not conversations and not wait.a_day:
        return Step("Bring in logs or labels. Or run `strop up`, to log your traffic.", "strop import FILE")
    return Step("Collect labels: thumbs from your application, or votes on the review pages.", "strop up")
