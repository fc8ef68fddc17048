"""The Overview: how the application is doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query
from starlette.responses import Response

from strop.conversations import trends
from strop.mining import stored_causes
from strop.release import Estimate, estimate, history, ledger, trials
from strop.reward import outlook
from strop.store import Row, Store
from strop.web.pages import charts
from strop.web.pages.visit import Visiting, Width

router = APIRouter()
PERIODS = {7: "Week", 30: "Month", 91: "Quarter", 364: "Year"}
STALE = timedelta(days=7)
MOST_DAILY = 45
SHOWN_CAUSES = 5


@dataclass(frozen=True)
class Period:
    """Whole days by the server's clock. A chart has a step for each, or for each week if they are many."""

    first: date
    days: int

    @property
    def last(self) -> date:
        return self.first + timedelta(self.days - 1)

    @cached_property
    def midnights(self) -> list[datetime]:
        return [
            datetime.combine(self.first + timedelta(i), time()).astimezone() for i in range(self.days + 1)
        ]

    @property
    def earlier(self) -> "Period":
        return Period(self.first - timedelta(self.days), self.days)

    @property
    def step(self) -> int:
        return 1 if self.days <= MOST_DAILY else 7

    @property
    def steps(self) -> list[str]:
        return [f"{day.day} {day:%b}" for day in self.midnights[: -1 : self.step]]

    def by_step(self, rows: Sequence[Row]) -> list[list[Row]]:
        return [[row for row in rows if row["day"] // self.step == i] for i in range(len(self.steps))]

    def place(self, moment: datetime) -> float:
        return (moment - self.midnights[0]) / timedelta(self.step) - 0.5


def _period(visit: Visiting, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Period:
    """It ends today or, where the log has gone quiet, on the log's last day."""
    now = datetime.now().astimezone()
    seen = trends.span(visit.store)[1] or now
    return Period((seen.astimezone() if now - seen > STALE else now).date() - timedelta(days - 1), days)


Covered = Annotated[Period, Depends(_period)]


@router.get("/")
def show_overview(visit: Visiting, period: Covered) -> Response:
    store, (since, *_, until) = visit.store, period.midnights
    both = trends.feedback_by_day(store, [period.earlier.midnights[0], since, until])
    heard, scorer = [row for row in both if row["day"]], trends.scorer_in_use(store)
    callers = [row for row in heard if not row["reviewers"]]
    before = [row for row in both if not (row["day"] or row["reviewers"])]
    sharpening = {row["sharpening"]: row for row in trends.sharpening(store, since, until)}
    began, _ = trends.span(store)
    return visit.page(
        "overview",
        period=period,
        periods=PERIODS,
        base_url=f"{store.settings.serve.url}/v1",
        logged=began is not None,
        logged_days=min((period.last - began.astimezone().date()).days + 1, period.days) if began else 0,
        conversations=trends.count_between(store, since, until),
        thumbs=_thumbs(callers),
        liked=_mean(callers),
        liked_before=_mean(before),
        reviewed=_mean([row for row in heard if row["reviewers"]]),
        scorer=scorer,
        score=_mean(trends.scores_by_day(store, period.midnights, scorer)) if scorer else None,
        sharpening=sharpening,
        served=sum(row["count"] for row in sharpening.values()),
        releases=_releases(store, period),
        proposals=ledger.pending(store),
        champions=history.reigns(store),
        trials=trials.latest(store),
        causes=sorted(stored_causes(store), key=lambda cause: -len(cause.failures))[:SHOWN_CAUSES],
    )


@router.get("/panels/feedback")
def show_feedback(visit: Visiting, period: Covered, width: Width = 540) -> Response:
    callers = [row for row in trends.feedback_by_day(visit.store, period.midnights) if not row["reviewers"]]
    up, down = zip(*map(_thumbs, period.by_step(callers)), strict=True)
    chart = charts.up_and_down("Thumbs over time", period.steps, up, down, _marks(visit.store, period), width)
    return visit.page("panel", content=chart)


@router.get("/panels/score")
def show_score(visit: Visiting, period: Covered, width: Width = 540) -> Response:
    scorer = trends.scorer_in_use(visit.store)
    if not (scorer and (scored := trends.scores_by_day(visit.store, period.midnights, scorer))):
        return visit.page("panel", content="")
    means = [_mean(rows) for rows in period.by_step(scored)]
    chart = charts.shares("Score over time", period.steps, means, _marks(visit.store, period), width)
    return visit.page("panel", content=chart)


@router.get("/panels/progress")
def show_progress(visit: Visiting) -> Response:
    return visit.page("progress", outlook=outlook(visit.store))


def _mean(rows: Sequence[Row]) -> Estimate | None:
    if not rows:
        return None
    outcomes, groups = (np.concatenate([row[name] for row in rows]) for name in ("outcomes", "conversations"))
    return estimate(outcomes, groups)


def _thumbs(rows: Sequence[Row]) -> tuple[int, int]:
    outcomes = np.concatenate([[], *(row["outcomes"] for row in rows)])
    return int((outcomes > 0.5).sum()), int((outcomes < 0.5).sum())


def _releases(store: Store, period: Period) -> list[ledger.Entry]:
    since, *_, until = period.midnights
    return [
        e for e in ledger.history(store) if e.event in ("promotion", "rollback") and since <= e.at < until
    ]


def _marks(store: Store, period: Period) -> list[charts.Mark]:
    return [
        charts.Mark(period.place(e.at), f"{e.asset[:12]} v{e.version}{' undone' * (e.event == 'rollback')}")
        for e in _releases(store, period)
    ]
