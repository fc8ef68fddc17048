"""Check every champion of a goal: against its predecessor, and for drift."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from strop.conversations import grades
from strop.errors import StropError
from strop.release import assets, monitor, trials
from strop.scoring import Answer, Question, Scorer, own_scorer
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward import Drift

GRADED = 300
"""How many of the latest answers each look grades, for the Overview."""


@dataclass(frozen=True)
class Checkup:
    looks: list[monitor.Look] = field(default_factory=list)
    drift: "list[Drift]" = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why a champion could not be checked."""


def check_goal(store: Store) -> Checkup:
    report, promotions = Checkup(), monitor.promotions(store)
    try:
        tried = trials.check(store)
    except StropError as error:
        tried = {}
        report.errors.append(f"The monitor could not check the trials. {error}")
    for promotion in promotions:
        try:
            if promotion.kind == "reward":
                check_reward_model(store, promotion, report)
            elif promotion.id in tried:
                assets.read_files(store, assets.version(store, promotion.asset, promotion.champion))
                report.looks.append(monitor.look_of(store, tried[promotion.id]))
        except StropError as error:
            report.errors.append(f"The monitor could not check {promotion.asset}. {error}")
    try:
        if (latest := grades.latest_responses(store, GRADED)) and (scorer := _usual_scorer(store)):
            grades.grade_responses(store, scorer, latest)
    except StropError as error:
        report.warnings.append(f"The latest answers could not be graded. {error}")
    report.warnings.extend(
        f"{look.asset} version {look.version} is worse than its predecessor. `strop rollback` restores that."
        for look in report.looks
        if look.worse and not look.rolled_back
    )
    report.warnings.extend(
        f"The trial of {trial.asset} is going by people's feedback, since its scorer failed. {trial.problem}"
        for trial in tried.values()
        if trial.problem and not trial.ended
    )
    report.warnings.extend(
        f"Recent {found.of} have drifted from those that the reward model learned on "
        f"({found.separation.percent()}% separation; 50% is none). Label recent traffic, then `strop run`."
        for found in report.drift
        if found.drifted
    )
    return report


def summary(look: monitor.Look) -> str:
    if look.trial and look.trial.conversations:
        return look.trial.sentence()
    subject = f"{look.asset} version {look.version}"
    if not (look.champion and look.predecessor):
        return f"{subject} has no labels yet that compare it with its predecessor."
    outcome = "was rolled back" if look.rolled_back else "is worse" if look.worse else "stays"
    return (
        f"{subject} {outcome}: {look.champion.percent()} (n={look.champion.n}) against its predecessor's "
        f"{look.predecessor.percent()} (n={look.predecessor.n}). The evidence against it is "
        f"{look.evidence:.3g}, and {look.threshold:.3g} decides."
    )


def _usual_scorer(store: Store) -> Scorer[Question, Answer] | None:
    if store.settings.scorer.by:
        return own_scorer(store.settings.scorer)
    if assets.REWARD.name not in assets.champions(store):
        return None
    from strop.reward import RewardScorer, champion_model

    model = champion_model(store)
    return RewardScorer(model, store, grading=True, cache=False) if model else None


def check_reward_model(store: Store, promotion: monitor.Promotion, report: Checkup) -> None:
    from strop.reward import drift, loading, new_observations

    champion = loading.stored_model(store, promotion.champion)
    champion.check_features()
    predecessor = loading.stored_model(store, promotion.predecessor) if promotion.predecessor else None
    # One whose embedder is gone can neither score nor be rolled back to.
    if predecessor and predecessor.features.matches(predecessor.description):
        observations = new_observations(store, promotion, champion, predecessor)
        report.looks.append(monitor.look(store, promotion, observations))
    if not any(look.rolled_back for look in report.looks if look.asset == promotion.asset):
        report.drift.extend(drift.drift(store, champion))
