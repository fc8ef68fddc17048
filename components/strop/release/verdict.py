"""The gate's rule: from paired scores and hard constraints to a verdict."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from strop.release.statistics import Estimate, difference, estimate

Outcome = Literal["better", "worse", "inconclusive"]
MIN_GROUPS = 10


@dataclass(frozen=True)
class Constraint:
    name: str
    passed: bool | None
    """None when there is too little evidence to say."""
    detail: str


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
    """About how many more test examples would settle an inconclusive verdict."""
    notes: dict[str, Any]


def allowance(error_budget: float, attempt: int) -> float:
    """The error that attempt 1, 2, 3… against one champion may spend. The shares add up to the budget."""
    return error_budget / (attempt * (attempt + 1))


def judge(evidence: Evidence, alpha: float = 0.025) -> Verdict:
    lead = difference(evidence.candidate, evidence.incumbent, evidence.groups, alpha)
    failed = [c for c in evidence.constraints if c.passed is False]
    unsettled = [c for c in evidence.constraints if c.passed is None]
    stated = f"{lead.percent(signed=True)} points against {evidence.against}, n={lead.n}"
    outcome: Outcome = "inconclusive"
    more = None
    if lead.groups >= MIN_GROUPS and lead.high < -evidence.margin:
        outcome, reason = "worse", stated
    elif failed:
        outcome, reason = "worse", f"{stated}; it fails “{failed[0].name}”: {failed[0].detail}"
    elif lead.groups < MIN_GROUPS or lead.low <= -evidence.margin:
        more = _more_needed(lead, evidence.margin)
        reason = f"{stated}; about {more:,} more test examples would settle it"
    elif unsettled:
        reason = f"{stated}; “{unsettled[0].name}” is unsettled: {unsettled[0].detail}"
    elif evidence.screened_out:
        reason = f"{stated}; validation data showed no gain"
    else:
        outcome, reason = "better", stated
    return Verdict(
        outcome=outcome,
        reason=reason if evidence.verified else f"{reason} (unverified)",
        against=evidence.against,
        candidate=estimate(evidence.candidate, evidence.groups),
        incumbent=estimate(evidence.incumbent, evidence.groups),
        lead=lead,
        alpha=alpha,
        constraints=evidence.constraints,
        verified=evidence.verified,
        more_needed=more,
        notes=evidence.notes,
    )


def _more_needed(lead: Estimate, margin: float) -> int:
    """Examples for about 80% power at the gap seen, or at two points if it is smaller."""
    per_group = lead.n / lead.groups
    if lead.groups < MIN_GROUPS:
        # Too few to estimate a spread from: 80 groups show a gain of about 15 points.
        return math.ceil((80 - lead.groups) * per_group)
    reach = max(lead.high - lead.mean, lead.mean - lead.low)
    total = lead.n * (1.43 * reach / max(abs(lead.mean + margin), 0.02)) ** 2
    return int(np.ceil(max(total - lead.n, lead.n / 4) / 10) * 10)
