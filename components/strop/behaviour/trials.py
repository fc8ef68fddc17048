"""Run cases, and keep the errors of the runner and the scorer apart from the model's failures."""

from dataclasses import dataclass
from typing import Literal

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.behaviour.scorer import CaseScorer, sides
from strop.behaviour.validators import FAULT, PASS_MARK
from strop.progress import progress
from strop.release import Graded, Side, graded


@dataclass(frozen=True)
class Result:
    case: Case
    sample: int
    outcome: Literal["passed", "failed", "error"]
    cause: str = ""
    """One of a few fixed phrases, by which failures are grouped."""
    detail: str = ""
    run: Run | None = None


def run_trials(
    agent: Side[Case, Run], scorer: CaseScorer, parallel: int, repeats: int = 1, first: int = 0
) -> list[Result]:
    """A result for each repeat of each of the scorer's cases. Samples are numbered from `first`."""
    (side,) = sides(parallel, agent)
    work = [(side, case, sample) for sample in range(first, first + repeats) for case in scorer.cases]
    found = progress(graded(scorer, work, parallel), "Running cases", len(work))
    return [_result(case, sample, each) for (_, case, sample), each in zip(work, found, strict=True)]


def _result(case: Case, sample: int, found: Graded[Run]) -> Result:
    run, value, detail = found.answer, found.score.value, found.score.feedback
    if value is None or run is None:
        return Result(case, sample, "error", f"the {'scorer' if run else 'runner'} failed", detail, run)
    if value >= PASS_MARK:
        return Result(case, sample, "passed", run=run)
    if run.cut_off:
        return Result(case, sample, "failed", "did not finish", "It ran out of turns or tokens.", run)
    fault = FAULT.fullmatch(detail)
    cause, detail = fault.groups() if fault else ("failed your scorer", detail or f"It scored {value:.2g}.")
    return Result(case, sample, "failed", cause, detail, run)
