"""Run cases side by side, and keep the runner's errors apart from the model's failures."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run, Runner
from strop.behaviour.sandbox import require_sandbox
from strop.behaviour.validators import check
from strop.errors import ServiceError, StropError
from strop.llm.chat import ChatModel
from strop.progress import progress

GIVE_UP_AFTER = 8


@dataclass(frozen=True)
class Trial:
    runner: Runner
    case: Case
    guidance: str = ""
    sample: int = 0


@dataclass(frozen=True)
class Result:
    case: Case
    sample: int
    outcome: Literal["passed", "failed", "error"]
    cause: str = ""
    detail: str = ""
    run: Run | None = None

    @property
    def score(self) -> float | None:
        return None if self.outcome == "error" else float(self.outcome == "passed")


def run_trials(trials: Sequence[Trial], judge: ChatModel, parallel: int) -> list[Result]:
    """A result for each trial, in order. Nothing but errors means a broken service, which stops the work."""
    if not all(trial.case.tools for trial in trials):
        require_sandbox()
    results: list[Result] = []
    pool = ThreadPoolExecutor(parallel)
    try:
        for result in progress(pool.map(lambda t: _result(t, judge), trials), "Running cases", len(trials)):
            results.append(result)
            recent = results[-GIVE_UP_AFTER:]
            if len(recent) == min(GIVE_UP_AFTER, len(trials)) and all(r.run is None for r in recent):
                raise ServiceError(f"{len(recent)} runs in a row ended in an error. {result.detail}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results


def _result(trial: Trial, judge: ChatModel) -> Result:
    run = None
    try:
        run = trial.runner.run(trial.case, trial.guidance, trial.sample)
        found = check(trial.case, run, judge)
    except StropError as error:
        cause = "the judge failed" if run else "the runner failed"
        return Result(trial.case, trial.sample, "error", cause, str(error), run)
    outcome: Literal["passed", "failed"] = "passed" if found.passed else "failed"
    return Result(trial.case, trial.sample, outcome, found.cause, found.detail, run)
