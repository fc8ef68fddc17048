"""What came of a try: each candidate's verdict, costs, slices and worst answers, also as MLflow runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

from strop.evolve.evidence import BeforeAfter
from strop.evolve.trying.requests import Answered, Asked
from strop.release import Estimate, Evidence, Pair, Verdict, changed, estimate, lead, tracking

Outcome = Literal["better", "no worse", "inconclusive", "waiting", "worse"]
BEST_FIRST: tuple[Outcome, ...] = ("better", "no worse", "waiting", "inconclusive", "worse")
REGRESSIONS = 10


@dataclass(frozen=True)
class Result:
    name: str
    verdict: Outcome
    """`waiting` is for a blind review that needs more votes."""
    evidence: Verdict | None = None
    costs: dict[str, BeforeAfter] = field(default_factory=dict)
    slices: dict[str, Estimate] = field(default_factory=dict)
    """The lead on each kind of request."""
    regressions: list[changed.Changed] = field(default_factory=list)
    cut: tuple[int, int] = (0, 0)
    """How many answers met the limit on tokens, before and after."""
    votes: tuple[int, int] | None = None
    """While it waits: how many pairs have a vote, of how many."""

    @property
    def passed(self) -> bool:
        return self.verdict in ("better", "no worse")

    def judged(self, verdict: Verdict) -> "Result":
        """`better` from the gate may mean only that it is within the margin."""
        within = verdict.outcome == "better" and verdict.lead.low <= 0
        return replace(self, verdict="no worse" if within else verdict.outcome, evidence=verdict)

    @property
    def rank(self) -> tuple[int, float]:
        return BEST_FIRST.index(self.verdict), -self.evidence.lead.mean if self.evidence else 0


def result(name: str, verdict: Verdict, evidence: Evidence, pairs: Sequence[Pair[Asked, Answered]]) -> Result:
    kinds = defaultdict(list)
    for pair in pairs:
        kinds[pair.example.category].append(pair)
    return Result(
        name=name,
        verdict=verdict.outcome,
        costs={cost: found for cost in ("tokens", "seconds") if (found := _cost(pairs, cost))},
        slices={kind: lead(own) for kind, own in sorted(kinds.items()) if kind},
        regressions=changed.worst(evidence.changed, REGRESSIONS),
        cut=(sum(pair.incumbent.cut for pair in pairs), sum(pair.candidate.cut for pair in pairs)),
    ).judged(verdict)


def log_result(found: Result, facts: dict[str, Any]) -> None:
    """To the active run. Every try logs the same names, so runs can be compared. No user's text goes there."""
    import mlflow

    mlflow.log_params(facts | {"candidate": found.name, "verdict": found.verdict})
    if verdict := found.evidence:
        figures = {"after": verdict.candidate, "before": verdict.incumbent, "lead": verdict.lead}
        figures |= {f"lead/{kind}": own for kind, own in found.slices.items()}
        tracking.log_estimates(figures)
    for name, cost in found.costs.items():
        mlflow.log_metrics({f"{name}_before": cost.before, f"{name}_after": cost.after})


def _cost(pairs: Sequence[Pair[Asked, Answered]], name: str) -> BeforeAfter | None:
    """None for answers that strop did not make."""
    after, before = (
        [getattr(getattr(pair, side), name) for pair in pairs] for side in ("candidate", "incumbent")
    )
    if None in after or None in before:
        return None
    gaps = [new - old for new, old in zip(after, before, strict=True)]
    gap = estimate(gaps, [str(pair.example.group) for pair in pairs], bounds=None)
    return BeforeAfter(fmean(before), fmean(after), gap, not gap.low <= 0 <= gap.high)
