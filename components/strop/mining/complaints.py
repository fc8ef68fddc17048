"""Logged answers that went wrong: voted down, commented on, corrected, or scored lowest by the user's scorer."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from strop.conversations import Logged, clipped, grades, logged
from strop.llm import last_said, redact
from strop.scoring import Score, own_scorer
from strop.store import Store
from strop_prompts import render

MONTH = timedelta(days=30)
MOST_HEARD = 500
MOST_LOW = 100
QUOTED = 400


@dataclass(frozen=True)
class Complaint:
    response: Logged
    grade: Score | None = None
    """The user's scorer's, if it found fault."""

    @property
    def question(self) -> str:
        return last_said(self.response.messages)

    @property
    def objection(self) -> str:
        """The complaint as the caller's next message."""
        return render("mining/objection", correction=self.correction)

    @property
    def comment(self) -> str:
        return redact(
            " ".join(dict.fromkeys(each.comment for each in self.response.feedback if each.comment))
        )

    @property
    def correction(self) -> str:
        return redact(next((each.correction for each in self.response.feedback[::-1] if each.correction), ""))

    @property
    def signals(self) -> tuple[str, ...]:
        found = {
            "thumbs_down": any(
                o.kind != "correction" and o.origin == "people" and o.outcome is not None and o.outcome < 0.5
                for o in self.response.feedback
            ),
            "comment": self.comment,
            "correction": self.correction,
            "scorer": self.grade,
        }
        return tuple(name for name, given in found.items() if given)

    @property
    def by_people(self) -> bool:
        return self.signals != ("scorer",)

    @property
    def feedback(self) -> str:
        """What was wrong, for a model to learn from."""
        said = {
            "answer": redact(self.response.output.text),
            "comment": self.comment,
            "correction": self.correction,
        }
        said["graded"] = redact(self.grade.feedback) if self.grade else ""
        return render(
            "mining/complaint", by_people=self.by_people, **{k: clipped(v, QUOTED) for k, v in said.items()}
        )


def month(store: Store) -> datetime | None:
    """When the last month of the log began. Old logs that were imported have a last month too."""
    return next((each.at - MONTH for each in logged(store, limit=1)), None)


def find(store: Store) -> list[Complaint]:
    """People's, the latest first, and then the scorer's lowest among the latest responses."""
    since = month(store)
    heard = {
        each.id: each
        for kind in ("down", "comment")
        for each in logged(store, since=since, feedback=kind, limit=MOST_HEARD)
    }
    heard = {name: each for name, each in heard.items() if not _praised(each)}
    low = _low_grades(store, list(heard))
    lowest = sorted(low.keys() - heard.keys(), key=lambda name: (low[name].value, name))[:MOST_LOW]
    unheard = [each for each in logged(store, ids=lowest) if not _praised(each)]
    latest = sorted(heard.values(), key=lambda each: each.at, reverse=True)
    return [Complaint(each, low.get(each.id)) for each in (*latest, *unheard)]


def _praised(response: Logged) -> bool:
    """A comment that comes with a thumb up is no complaint."""
    outcomes = [o.outcome for o in response.feedback if o.origin == "people" and o.outcome is not None]
    return bool(outcomes) and min(outcomes) > 0.5


def _low_grades(store: Store, heard: list[str]) -> dict[str, Score]:
    settings = store.settings
    if not settings.scorer.by:
        return {}
    scorer = own_scorer(settings.scorer)
    ids = list(dict.fromkeys([*heard, *grades.latest_responses(store, settings.mining.graded)]))
    grades.grade_responses(store, scorer, ids)
    found = grades.stored_grades(store, scorer.identity, ids)
    return {name: score for name, score in found.items() if score.value is not None and score.value < 0.5}
