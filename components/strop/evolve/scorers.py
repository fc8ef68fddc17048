"""What scores a run in the search, and in the comparison, where its example has no answer key."""

from collections.abc import Sequence
from dataclasses import replace

from strop.behaviour import Case, CaseScorer, Run, case_scorer
from strop.conversations import spelled
from strop.errors import InputError
from strop.evolve.targets.target import Target
from strop.llm import ChatModel
from strop.scoring import EachAlone, Score, Scorer, judge_identity, rate
from strop.settings.evolve import RubricWeights
from strop.store import Store
from strop_prompts import render


def search_scorer(store: Store, target: Target, cases: Sequence[Case], judge: ChatModel) -> CaseScorer:
    settings = store.settings
    if settings.evolve.fitness == "reward" and settings.agent.validators:
        return CaseScorer(cases, judge, _rewarded(store), _has_no_key)
    return _scorer(store, target, cases, judge, own=True)


def final_scorer(store: Store, target: Target, cases: Sequence[Case], judge: ChatModel) -> CaseScorer:
    """A verifier takes the place of the user's scorer, which cannot verify what it chose."""
    return _scorer(store, target, cases, judge, own=not store.settings.evolve.verifier_model)


def shown(run: Run) -> str:
    """A run as a judge or a reflection reads it."""
    return "\n".join([*map(spelled, run.calls), run.answer]).strip()


def _scorer(store: Store, target: Target, cases: Sequence[Case], judge: ChatModel, own: bool) -> CaseScorer:
    settings = store.settings
    if own and (settings.scorer.by or not settings.agent.validators):
        return replace(case_scorer(store, cases), judge=judge)
    return CaseScorer(cases, judge, _rubric(judge, settings.evolve.weights, target.procedure), _has_no_key)


def _has_no_key(case: Case) -> bool:
    return case.validator.type == "rubric" and not case.validator.never_calls


def _rubric(judge: ChatModel, criteria: RubricWeights, procedure: str) -> Scorer[Case, Run]:
    def score(case: Case, run: Run) -> Score:
        weights, ratings, total = criteria.model_dump(), {}, 0.0
        weights["known_failures"] *= bool(case.failure_example)
        weights["procedure"] *= bool(procedure)
        for criterion in filter(weights.get, weights):
            rubric = render("evolve/rubric", criterion=criterion, case=case, procedure=procedure)
            rating = ratings[criterion] = rate(judge, case.text, shown(run), rubric, about=case.prompt)
            if rating.value is None:
                return rating
            total += weights[criterion] * rating.value
        return Score(
            round(total / sum(weights.values()), 6), feedback=render("evolve/rated", ratings=ratings)
        )

    return EachAlone(judge_identity(judge), score)


def _rewarded(store: Store) -> Scorer[Case, Run]:
    from strop.reward import RewardScorer, champion_model

    if not (model := champion_model(store)):
        raise InputError("evolve.fitness is reward, and there is no reward model yet. See `strop run`.")
    reward = RewardScorer(model, store, grading=True, cache=False)

    def score(case: Case, run: Run) -> Score:
        (found,) = reward.score(case, [Run(shown(run))])
        return replace(found, feedback=render("evolve/rewarded", score=found.value, case=case))

    return EachAlone(reward.identity, score)
