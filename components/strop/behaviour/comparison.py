"""Compare two versions on the same cases, and stop as soon as the result is settled.

It is a group-sequential test: a few planned looks, each held to a stricter level, so that together they
keep to the gate's error.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from strop.behaviour.cases import Case
from strop.behaviour.runs import Runner
from strop.behaviour.trials import Trial, run_trials
from strop.errors import ServiceError
from strop.llm.chat import ChatModel
from strop.release.statistics import Estimate, estimate
from strop.release.verdict import MIN_GROUPS, Constraint, Evidence
from strop.store import key

LOOKS = 12
HOPELESS = 0.05
"""Give up once the chance of passing, predicted from the runs so far, is below this."""
SUSPECT_DROP = 0.2
CATEGORY_ERROR = 0.05
MAX_ERROR_SHARE = 0.1

Turn = tuple[Case, int]
"""A case, and which of its repeats."""
Side = tuple[Runner, str]
"""An agent and its guidance."""
Play = Callable[[Sequence[Turn]], Sequence[tuple[float | None, float | None]]]
"""Gives the candidate's and the incumbent's score for each turn; None where a run ended in an error."""


@dataclass(frozen=True)
class Paired:
    case: Case
    candidate: float
    incumbent: float


def compare(
    cases: Sequence[Case], play: Play, alpha: float, repeats: int, strict: bool = False, early: bool = True
) -> Evidence:
    """Evidence for the gate, which must judge it at this same `alpha`."""
    turns = [(case, repeat) for repeat in range(repeats) for case in _interleaved(cases)]
    looks = LOOKS if early else 1
    level = look_level(alpha, looks)
    ends = sorted({math.ceil(len(turns) * n / looks) for n in range(looks + 1)})
    stages = (turns[start:end] for start, end in pairwise(ends))
    pairs: list[Paired] = []
    passed, total = False, 0
    for stage in stages:
        pairs += paired(stage, play)
        total += len(stage)
        if len({pair.case.cluster for pair in pairs}) >= MIN_GROUPS:
            found = lead(pairs, level)
            passed = found.low > 0
            if passed or _chance_of_passing(found, level, total / len(turns)) < HOPELESS:
                break
    if not pairs:
        raise ServiceError("Every run ended in an error, so nothing was compared. `strop bench` shows why.")
    # A category that looks worse, or is barely seen, goes on for as long as it does. These runs stay out of
    # the overall lead, which would be flattered by a second chance for its worst part.
    everything = list(pairs)
    for stage in stages if passed else ():
        cleared = set() if strict else _cleared(everything)
        doubtful = [turn for turn in stage if turn[0].category not in cleared]
        everything += paired(doubtful, play)
        total += len(doubtful)
    errors = total - len(everything)
    settled = f"the lead must clear zero at one-sided level {level:.4f}, since it is looked at {looks} times"
    return Evidence(
        candidate=[pair.candidate for pair in pairs],
        incumbent=[pair.incumbent for pair in pairs],
        groups=[pair.case.cluster for pair in pairs],
        constraints=(
            Constraint("allows for early stopping", passed or None, settled),
            no_category_worse(everything, strict),
            Constraint(
                "few errors", errors <= MAX_ERROR_SHARE * total or None, f"{errors} of {total} pairs had one"
            ),
        ),
        notes={"runs": 2 * total, "runs_planned": 2 * len(turns), "errors": errors},
    )


def side_by_side(candidate: Side, incumbent: Side, judge: ChatModel, parallel: int) -> Play:
    """Run the two sides in turn, so that a server that slows or changes meets both alike."""

    def play(turns: Sequence[Turn]) -> list[tuple[float | None, float | None]]:
        sides = (candidate, incumbent)
        trials = [Trial(runner, case, text, n) for case, n in turns for runner, text in sides]
        scores = [result.score for result in run_trials(trials, judge, parallel)]
        return list(zip(scores[::2], scores[1::2], strict=True))

    return play


def paired(turns: Sequence[Turn], play: Play) -> list[Paired]:
    """A turn in which either side met an error says nothing, and is left out."""
    scores = zip(turns, play(turns), strict=True) if turns else ()
    return [Paired(case, new, old) for (case, _), (new, old) in scores if new is not None and old is not None]


def lead(pairs: Sequence[Paired], alpha: float = 0.025) -> Estimate:
    return estimate(_changes(pairs), [pair.case.cluster for pair in pairs], alpha, (-1, 1))


def no_category_worse(pairs: Sequence[Paired], strict: bool) -> Constraint:
    categories = _by_category(pairs)
    worse = [
        f"{name} fell {-100 * _changes(own).mean():.0f} points (n={len(own)})"
        for name, own in categories.items()
        if _changes(own).sum() < 0 and (strict or _clearly_worse(own, len(categories)))
    ]
    name = "no category drops" if strict else "no category clearly worse"
    return Constraint(name, not worse, ", ".join(worse) or f"{len(categories)} categories")


def regression(pairs: Sequence[Paired]) -> str | None:
    """What is clearly worse, overall or in a category, if anything is."""
    overall, categories = lead(pairs), no_category_worse(pairs, strict=False)
    if overall.high < 0:
        return f"{overall.percent(signed=True)} points, n={overall.n}"
    return None if categories.passed else categories.detail


@cache
def look_level(alpha: float, looks: int) -> float:
    """Pocock's level for each of several evenly spaced looks, which together err with probability `alpha`.

    Repeats of a case make the looks more alike than he assumes, which only lowers the error.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    def crossing(level: float) -> float:
        """Follow the density of a standard random walk over the paths that have not yet crossed."""
        points, mass = np.zeros(1), np.ones(1)
        crossed = 0.0
        for look in range(1, looks + 1):
            bound = -ndtri(level) * math.sqrt(look)
            crossed += float(mass @ ndtr(points - bound))
            edges = np.linspace(-6 * math.sqrt(look), bound, 401)
            mass = np.diff(ndtr(edges[:, None] - points), axis=0) @ mass
            points = (edges[1:] + edges[:-1]) / 2
        return crossed

    return alpha if looks == 1 else brentq(lambda x: crossing(x) - alpha, alpha / looks, alpha, rtol=1e-4)


def _chance_of_passing(found: Estimate, level: float, done: float) -> float:
    """Predictive power under a flat prior. Stopping on it can lose a gain, and can never invent one."""
    from scipy.special import ndtr, ndtri

    if done == 1:
        return 0.0
    bound = -ndtri(level)
    z = bound * found.mean / max(found.mean - found.low, found.high - found.mean)
    return float(ndtr((z - bound * math.sqrt(done)) / math.sqrt(1 - done)))


def _clearly_worse(pairs: Sequence[Paired], categories: int) -> bool:
    """More runs flipped than luck would give any category, and not just repeats of a case or two."""
    from scipy.special import bdtr

    changes = _changes(pairs)
    beyond_luck = bdtr((changes > 0).sum(), np.count_nonzero(changes), 0.5) < CATEGORY_ERROR / categories
    clusters = [pair.case.cluster for pair in pairs]
    return bool(beyond_luck) and estimate(changes, clusters, CATEGORY_ERROR, None).high < 0


def _cleared(pairs: Sequence[Paired]) -> set[str]:
    categories = _by_category(pairs).items()
    return {name for name, own in categories if len(own) >= 5 and _changes(own).mean() > -SUSPECT_DROP}


def _interleaved(cases: Sequence[Case]) -> list[Case]:
    """A fixed shuffle in which every category is spread evenly, so that each look is a fair sample."""
    sizes, seen = Counter(case.category for case in cases), Counter[str]()
    places = []
    for case in sorted(cases, key=lambda case: key(case.id)):
        places.append(((seen[case.category] + 0.5) / sizes[case.category], case))
        seen[case.category] += 1
    return [case for _, case in sorted(places, key=lambda place: place[0])]


def _by_category(pairs: Sequence[Paired]) -> dict[str, list[Paired]]:
    categories = defaultdict(list)
    for pair in pairs:
        categories[pair.case.category].append(pair)
    return categories


def _changes(pairs: Sequence[Paired]) -> np.ndarray:
    return np.array([pair.candidate - pair.incumbent for pair in pairs])
