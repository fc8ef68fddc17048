"""Score one run from 0 to 1, with written feedback: by its validator, a rubric judge or the reward model."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.behaviour.validators import check
from strop.conversations.transcript import spelled
from strop.evolve.targets.target import Target
from strop.llm.chat import ChatModel
from strop.scoring.judge import rate
from strop.settings.evolve import RubricWeights
from strop_prompts import render

if TYPE_CHECKING:
    from strop.reward.model import RewardModel


@dataclass(frozen=True)
class Fitness:
    judge: ChatModel
    weights: RubricWeights
    target: Target
    reward: "RewardModel | None" = None

    def __call__(self, case: Case, run: Run) -> tuple[float, str]:
        if case.validator.type != "rubric" or run.cut_off:
            found = check(case, run, self.judge)
            return float(found.passed), render("evolve/checked", check=found)
        if self.reward:
            value = float(self.reward.score([(case.prompt, shown(run))]).values[0])
            score = (1 + math.tanh(value / 2)) / 2
            return score, render("evolve/rewarded", score=score, case=case)
        weights = self.weights.model_dump()
        weights["known_failures"] *= bool(case.failure_example)
        procedure = self.target.procedure
        weights["procedure"] *= bool(procedure)
        ratings = {
            criterion: rate(
                self.judge,
                case.prompt,
                shown(run),
                render("evolve/rubric", criterion=criterion, case=case, procedure=procedure),
            )
            for criterion, weight in weights.items()
            if weight
        }
        score = sum(weights[name] * rating.score for name, rating in ratings.items()) / sum(weights.values())
        return round(score, 6), render("evolve/rated", ratings=ratings)


def shown(run: Run) -> str:
    """A run as a judge or a reflection reads it."""
    return "\n".join([*map(spelled, run.calls), run.answer]).strip()
