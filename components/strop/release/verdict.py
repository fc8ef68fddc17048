"""The gate's rule: from paired scores and hard constraints to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from strop.release.forecast import MIN_GROUPS, Supply, more_examples
from strop.release.statistics import Estimate, corrected, estimate

Outcome = Literal["better", "worse", "inconclusive"]
FORECAST = "; about "
FORESEEN = 30


@dataclass(frozen=True)
class Constraint:
    name: str
    passed: bool | None
    """None when there is too little evidence to say."""
    detail: str
    more_needed: int | None = None
    """For an unsettled one, about how many more test examples it needs."""


@dataclass(frozen=True)
class Evidence:
    """All that a kind of asset gives the gate: scores from 0 to 1 for the same test examples."""

    candidate: ArrayLike
    incumbent: ArrayLike
    """The champion's scores or, with no champion, those of what is used without one."""
    groups: ArrayLike
    against: str = "the champion"
    constraints: tuple[Constraint, ...] = ()
    verified: bool = True
    """False when the scores come from whatever did the selecting. That is never promoted automatically."""
    screened_out: bool = False
    """True when validation data already showed no gain. It cannot pass, so it spends no error."""
    margin: float = 0.0
    """For a change whose gain lies elsewhere, such as cost: how much quality it may at most lose."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Shown to the approver. It is kept for good, so it holds figures and ids, and no user's text."""
    judged: ArrayLike | None = None
    """A judge's view of each example's lead, or NaN. The two sides' scores are then NaN where only it looked."""
    inflation: float = 1.0
    """Multiplies the variance, where examples also trained the models that scored the others."""
    chances: float = 1
    """Where it was picked from several tests, it gets one part in this many of the attempt's error."""
    wealth: float | None = None
    """An always-valid test's evidence for the candidate. Where there is one, it decides, and the interval does not."""
    level: float | None = None
    """The stricter level of the look at which a comparison stopped early."""
    changed: Sequence[Any] = field(default=(), repr=False)
    """The examples that the two sides handled differently, for the approver."""
    supply: Supply = field(default_factory=Supply)

    def lead(self, alpha: float) -> Estimate:
        gaps = np.subtract(self.candidate, self.incumbent, dtype=float)
        if self.judged is None:
            return estimate(gaps, self.groups, alpha, (-1, 1), self.inflation)
        return corrected(gaps, self.judged, self.groups, alpha, (-1, 1), self.inflation)

    def score(self, side: ArrayLike) -> Estimate:
        known = ~np.isnan(np.asarray(side, dtype=float))
        return estimate(np.asarray(side)[known], np.asarray(self.groups)[known], inflation=self.inflation)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    against: str
    candidate: Estimate
    incumbent: Estimate
    lead: Estimate
    alpha: float
    constraints: tuple[Constraint, ...]
    verified: bool
    more_needed: int | None
    """About how much more evidence would settle an inconclusive verdict, in the unit that `advice` names."""
    notes: dict[str, Any]
    advice: str = ""
    """What was found and what would help, in plain words."""
    days_needed: int | None = None

    @property
    def finding(self) -> str:
        """The advice without its forecast, which ages."""
        found, forecast, _ = self.advice.rpartition(FORECAST)
        return f"{found}." if forecast else self.advice


def allowance(error_budget: float, attempt: int) -> float:
    """The error that attempt 1, 2, 3… against one champion may spend. The shares add up to the budget."""
    return error_budget / (attempt * (attempt + 1))


def judge_attempt(evidence: Evidence, error_budget: float, attempt: int) -> Verdict:
    """At this attempt's share of the error, with a forecast that allows for the smaller shares to come."""
    alpha, *later = (allowance(error_budget, number) for number in range(attempt, attempt + FORESEEN))
    return judge(evidence, alpha, later)


def judge(evidence: Evidence, alpha: float = 0.025, later: Sequence[float] = ()) -> Verdict:
    """`later` is the error that each of the next attempts may spend."""
    alpha, later = alpha / evidence.chances, [share / evidence.chances for share in later or [alpha]]
    level = min(alpha, evidence.level or alpha)
    lead = evidence.lead(level)
    failed = [c for c in evidence.constraints if c.passed is False]
    unsettled = [c for c in evidence.constraints if c.passed is None]
    ahead = lead.low > -evidence.margin if evidence.wealth is None else evidence.wealth * level >= 1
    stated = f"{lead.percent(signed=True)} points against {evidence.against}, n={lead.n}"
    outcome: Outcome = "inconclusive"
    more, why = None, ""
    if lead.groups >= MIN_GROUPS and lead.high < -evidence.margin:
        outcome, advice = "worse", f"It scores clearly lower than {evidence.against}."
    elif failed:
        outcome, why = "worse", f"it fails “{failed[0].name}”: {failed[0].detail}"
    elif lead.groups < MIN_GROUPS or not ahead:
        more = more_examples(lead, evidence.margin, level, later, evidence.supply)
        why = "it is too early to tell" if more else f"it shows no gain over {evidence.against} so far"
    elif unsettled:
        more, why = 0, f"“{unsettled[0].name}” is unsettled: {unsettled[0].detail}"
    elif evidence.screened_out:
        why = "validation data showed no gain"
    else:
        likeness = "clearly higher than" if lead.low > 0 or not evidence.margin else "about as well as"
        outcome, advice = "better", f"It scores {likeness} {evidence.against}."
    if more is not None:
        needs = [more, *(c.more_needed for c in unsettled if c.more_needed)]
        more = evidence.supply.count(max(needs)) or None
    if more:
        why += f"{FORECAST}{evidence.supply.words(more)} should settle it"
    if why:
        advice = f"{why[0].upper()}{why[1:]}."
    reason = f"{stated}; {why}" if why else stated
    candidate, incumbent = (evidence.score(side) for side in (evidence.candidate, evidence.incumbent))
    return Verdict(
        outcome=outcome,
        reason=reason if evidence.verified else f"{reason} (unverified)",
        against=evidence.against,
        candidate=candidate,
        incumbent=incumbent,
        lead=lead,
        alpha=alpha,
        constraints=evidence.constraints,
        verified=evidence.verified,
        more_needed=more,
        notes=evidence.notes,
        advice=advice,
        days_needed=evidence.supply.days(more) if more else None,
    )
