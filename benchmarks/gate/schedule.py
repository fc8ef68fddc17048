"""What the nightly and the hourly runs make of a simulated home.

Folds, evidence, constraints, the online challenger and the verdicts are strop's own. A logistic regression
stands in for the network, and the list of attempts is in memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from benchmarks.gate.homes import A_DAY, Home
from strop.labels import outvoted_slices
from strop.release.statistics import estimate, wealth_since_change
from strop.release.verdict import Evidence, Verdict, allowance, judge, judge_attempt
from strop.reward.arrivals import wait_after
from strop.reward.measure import contest, evidence
from strop.reward.online import correction, race
from strop.reward.train import folds
from strop.settings import Settings

SETTINGS = Settings.model_construct()
BUDGET = SETTINGS.gate.error_budget
CHAMPION = "the champion"


def logistic(features: np.ndarray, target: np.ndarray, scored: np.ndarray, steps: int = 3) -> np.ndarray:
    """The log-odds of `scored`, after some of Newton's steps. The penalty is the online challenger's."""
    columns = np.column_stack([np.ones(len(features)), features])
    weights, penalty = np.zeros(columns.shape[1]), correction.PENALTY * np.eye(columns.shape[1])
    for _ in range(steps):
        chance = expit(columns @ weights)
        curvature = (columns.T * (chance * (1 - chance))) @ columns + penalty
        weights -= np.linalg.solve(curvature, (chance - target) @ columns + penalty @ weights)
    return weights[0] + scored @ weights[1:]


def attempt_sizes(home: Home) -> Iterator[int]:
    """How many labels there are on each night that the schedule trains."""
    had = home.history
    for size in range(home.history + A_DAY, len(home.labels) + 1, A_DAY):
        if size >= SETTINGS.validation.min_labels and (not had or size - had >= wait_after(had, SETTINGS)):
            had = size
            yield size


def fold_leads(home: Home, size: int) -> np.ndarray:
    """For each of the first labels, the lead by a regression on the other folds."""
    features = (home.features if home.retrained_on is None else home.retrained_on)[:size]
    fold, target = home.columns["fold"][:size], home.columns["target"][:size]
    taught = home.columns["taught"][:size]
    leads = np.empty(size)
    for number in range(folds.FOLDS):
        held_out = fold == number
        leads[held_out] = logistic(
            features[taught & ~held_out], target[taught & ~held_out], features[held_out], 1
        )
    return leads


def weighed(home: Home, leads: np.ndarray, attempt: int) -> Evidence:
    labels, size = home.labels[: len(leads)], len(leads)
    incumbent = 0.0 if home.champion is None else home.champion[:size]
    scored = labels.assign(
        fold=home.columns["fold"][:size], candidate=leads, incumbent=incumbent, judged=np.nan
    )
    champion = None if home.champion is None else CHAMPION
    return contest.weigh(scored[home.columns["unseen"][:size]], labels, champion, allowance(BUDGET, attempt))


def verdicts(home: Home) -> Iterator[tuple[int, Verdict]]:
    """Each nightly verdict in a home with no champion, with its forecast, until one is `better`."""
    for attempt, size in enumerate(attempt_sizes(home), 1):
        found = weighed(home, fold_leads(home, size), attempt)
        supply = evidence.supply(home.labels[:size], False, A_DAY, SETTINGS)
        yield size, (verdict := judge_attempt(replace(found, supply=supply), BUDGET, attempt))
        if verdict.outcome == "better":
            return


def nightly_promotes(home: Home) -> tuple[bool, bool]:
    """By the gate, and by the baseline: a one-sided z-test at 5% of the same scores, at every attempt."""
    plain, columns = False, home.columns
    # The online test opens first, and takes the first share of a champion's budget.
    for attempt, size in enumerate(attempt_sizes(home), 1 if home.champion is None else 2):
        leads, rows = fold_leads(home, size), np.flatnonzero(columns["unseen"][:size])
        ours, theirs = (
            contest.ranked_thumbs(side[rows], columns["target"][rows], columns["peers"][rows])
            for side in (leads, np.zeros(size) if home.champion is None else home.champion)
        )
        gaps, alpha = ours - theirs, allowance(BUDGET, attempt)
        plain |= bool(gaps.mean() * np.sqrt(len(gaps)) > 1.645 * gaps.std())
        # Two of the gate's conditions are quick to check, and spare most attempts the whole of it.
        if estimate(gaps, columns["group_id"][rows], alpha, (-1, 1)).low <= 0:
            continue
        labels = home.labels.iloc[rows]
        heard = contest.nobody_worse_off(gaps, labels, {}, outvoted_slices(labels)).passed
        if heard and judge(weighed(home, leads, attempt), alpha).outcome == "better":
            return True, plain
    return False, plain


def online_proposal(home: Home, learning_days: Iterable[int]) -> int | None:
    """How many labels have arrived when the challenger is proposed. The test is read after every label."""
    assert home.champion is not None
    labels, alpha = home.labels[home.history :], allowance(BUDGET, 1)
    terms = correction.Terms(home.champion, np.ones((len(home.labels), 2)), home.features)
    new, arrived = terms[labels.index.to_numpy()], np.arange(len(labels))
    leads, sides = np.empty((2, len(labels))), {}
    for start in (day * A_DAY for day in learning_days):
        sides[start] = race.sides(labels, new, new[arrived[:0]], arrived < start)
        leads[:, start:] = [side.leads(new[arrived[start:]]) for side in sides[start]]
    testing = home.columns["unseen"][home.history :] & ~labels["group_id"].duplicated().to_numpy()
    scored = labels.assign(candidate=leads[0], incumbent=leads[1])[testing]
    held_at = 0
    ahead = wealth_since_change(np.subtract(*race.scores(scored)))[0] * alpha >= 1
    for count in (1 + np.flatnonzero(ahead)).tolist():
        if not race.may_ask_again(count, held_at, SETTINGS.gate):
            continue
        size, held_at = scored.index[count - 1] + 1, count
        found, recent = race.standing(scored[:count], CHAMPION)
        older = home.labels[:size]
        older = older[(older["split"] == "test") & ~older.index.isin(recent.index)]
        challenger = sides[max(start for start in sides if start < size - home.history)][0]
        rows = older.index.to_numpy()
        older = older.assign(candidate=challenger.leads(terms[rows]), incumbent=home.champion[rows])
        if (
            judge(replace(found, constraints=(race.nobody_worse_off(recent, older),)), alpha).outcome
            == "better"
        ):
            return int(size)
    return None
