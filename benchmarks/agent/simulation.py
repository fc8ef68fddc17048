"""How often a patch is kept, and at what cost, when the truth is known.

The comparison, the gate's rule and the check in place are the real ones. Only the agent is simulated.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binomtest

from strop.behaviour.cases import Case, load_cases
from strop.behaviour.runs import Run
from strop.behaviour.scorer import VALIDATORS, example
from strop.release import comparison
from strop.release.statistics import estimate
from strop.release.verdict import allowance, judge
from strop.scoring.scorer import EachAlone, Score
from strop.settings.agent import AgentSettings
from strop.settings.gate import GateSettings

HELD_OUT = [example(case) for case in load_cases() if case.held_out]
# The spread, in log-odds, of cases' difficulty and of the patch's effect from case to case.
AGENTS = {"noisy": (0.5, 0.0), "mixed": (1.5, 0.5), "steady": (4.0, 1.0)}


class Simulated(comparison.Comparison[Case, Run]):
    """Draws both sides' scores from `scores(case)`, and runs no agent."""

    def __init__(self, scores: Callable[[Case], Sequence[float | None]]) -> None:
        super().__init__(
            lambda *_: Run(""), lambda *_: Run(""), EachAlone(VALIDATORS, lambda *_: Score(None))
        )
        self.scores = scores

    def play(
        self, turns: Sequence[tuple[comparison.Example[Case], int]]
    ) -> tuple[list[comparison.Pair[Case, Run]], list[str]]:
        run, drawn = Run(""), [(each, self.scores(each.question)) for each, _ in turns]
        pairs = [
            comparison.Pair(e, run, run, (a, b), ("", ""))
            for e, (a, b) in drawn
            if a is not None and b is not None
        ]
        return pairs, ["no score"] * (len(turns) - len(pairs))


def measure(trials: int) -> list[dict[str, Any]]:
    return [_scenario(agent, gain, trials) for agent in AGENTS for gain in (0.0, 0.15)]


def _scenario(agent: str, gain: float, trials: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    difficulty, unevenness = AGENTS[agent]
    # A do-nothing patch changes no case.
    unevenness *= gain > 0
    before, effect = random.normal(size=(2, 200_000)) * [[difficulty], [unevenness]]
    shift = brentq(lambda s: (expit(before + effect + s) - expit(before)).mean() - gain, -9, 9)
    chances = np.stack([expit(before + effect + shift), expit(before)], axis=1)
    row: dict[str, Any] = {"agent": agent, "gain": gain, "trials": trials}
    for name, early in {"early": True, "full": False}.items():
        kept, runs = zip(*(_attempt(chances, random, early) for _ in range(trials)), strict=True)
        low, high = binomtest(sum(kept), trials).proportion_ci()
        row[name] = {"kept": np.mean(kept), "low": low, "high": high, "runs": estimate(runs, bounds=None)}
    return row


def _attempt(chances: np.ndarray, random: np.random.Generator, early: bool) -> tuple[bool, int]:
    """Whether the patch is kept, and the runs that the comparison took, on freshly drawn cases."""
    drawn = dict(
        zip((each.question.id for each in HELD_OUT), random.choice(chances, len(HELD_OUT)), strict=True)
    )
    agent = Simulated(lambda case: (1.0 * (random.random(2) < drawn[case.id])).tolist())
    alpha, repeats = allowance(GateSettings().error_budget, 1), AgentSettings().repeats
    evidence, _ = agent.run(HELD_OUT, alpha, repeats, early=early)
    kept = judge(evidence, alpha).outcome == "better" and not comparison.regression(
        agent.play([(each, repeats) for each in HELD_OUT])[0]
    )
    return kept, evidence.notes["runs"]
