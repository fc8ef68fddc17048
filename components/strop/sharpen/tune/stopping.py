"""Learn from graded samples how many to draw at most, and when to stop early."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strop.release import estimate
from strop.settings.sharpen import SharpenSettings
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import Candidate
from strop.sharpen.policy import Stopping, signs
from strop.sharpen.selection import Selector

ORDERS = 16
# A cheaper rule is preferred if it loses no more than this share of the best one's gain.
GIVEN_UP = 0.02
# Under one in twenty, with room for new prompts to differ.
LONG_WAITS = 0.03
# The median request waits for one answer alone if this share does, with room for new prompts to differ.
AT_ONCE = 0.55
# A rule that does so is preferred if it loses no more than this share of the best one's gain.
GIVEN_FOR_SPEED = 0.2
SIGNS = len(signs(np.zeros(1), 1))


@dataclass(frozen=True)
class Pool:
    """One prompt's samples, with their true scores."""

    selector: Selector
    candidates: Sequence[Candidate]
    truth: Sequence[float]


@dataclass(frozen=True)
class Paths:
    """What sampling would have seen and given after each draw. Arrays are (prompt, order, draws - 1)."""

    truth: np.ndarray
    tokens: np.ndarray
    signs: np.ndarray
    """NaN until some sample has not failed."""
    settled: np.ndarray
    """1 where more samples are needless and 0 where they are needed, whatever a rule says; otherwise NaN."""

    def drawn(self, samples: int, stopping: Stopping | None = None, wave: int | None = None) -> np.ndarray:
        """How many samples each order draws. With a `wave` it can stop only after the first and after each wave."""
        stops = np.zeros(self.truth.shape, dtype=bool)
        if stopping:
            stops = self.signs @ stopping.weights < stopping.threshold
        if stopping or wave:
            stops = np.where(np.isnan(self.settled), stops, self.settled == 1)
            stops &= np.arange(self.truth.shape[2]) % (wave or 1) == 0
        stops[..., samples - 1] = True
        return stops.argmax(-1) + 1

    def outcome(
        self, samples: int, stopping: Stopping | None = None, wave: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each prompt's true score and tokens."""
        last = self.drawn(samples, stopping, wave)[..., None] - 1
        truth, tokens = (np.take_along_axis(a, last, -1).mean((1, 2)) for a in (self.truth, self.tokens))
        return truth, tokens


class Sampling(NamedTuple):
    samples: int
    stopping: Stopping | None = None
    wave: int | None = None


def trace_paths(pools: Sequence[Pool]) -> Paths:
    """Play each pool through in shuffled orders. All pools are of one size."""
    shape = (len(pools), ORDERS, len(pools[0].candidates))
    truth, tokens, seen = np.empty(shape), np.empty(shape), np.full((*shape, SIGNS), np.nan)
    settled = np.full(shape, np.nan)
    shuffle = random.Random(0)
    for p, pool in enumerate(pools):
        pool.selector.rank(pool.candidates)  # Reads all the texts in one batch.
        for o in range(ORDERS):
            order = shuffle.sample(range(shape[2]), shape[2])
            # At temperature 0 the caller's own answer is unlike the further samples, and always comes first.
            if isinstance(task := pool.selector.task, CallerTask) and task.greedy:
                order.sort(key=bool)
            drawn = [pool.candidates[i] for i in order]
            tokens[p, o] = np.cumsum([candidate.tokens for candidate in drawn])
            for n in range(shape[2]):
                ranking = pool.selector.rank(drawn[: n + 1])
                truth[p, o, n] = pool.truth[order[ranking.winner]]
                if (enough := pool.selector.settled(ranking, n + 1)) is not None:
                    settled[p, o, n] = enough
                if ranking.scores and not ranking.voted:
                    seen[p, o, n] = signs(ranking.values, n + 1)
    return Paths(truth, tokens, seen, settled)


def useful_samples(paths: Paths) -> int:
    """The N past which the true score falls, as it does once the selector's mistakes are what gets picked."""
    curve = paths.truth.mean(1)
    peak = int(curve.mean(0).argmax())
    fall = estimate(curve[:, peak] - curve[:, -1], alpha=0.16, bounds=None)
    return peak + 1 if fall.low > 0 or peak == 0 else curve.shape[1]


def fit_sampling(paths: Paths, limits: SharpenSettings, reward_version: int | None) -> Sampling:
    """The best way to sample that keeps to the limits on tokens and on waves."""
    most, one = useful_samples(paths), Sampling(1)
    allowed = limits.token_share * paths.tokens[..., -1].mean(1)
    outcomes = {one: paths.outcome(1)}
    for samples in range(2, most + 1):
        rules = [None, *_rules(paths, samples, reward_version)]
        for wave in range(1, min(limits.side_by_side, samples - 1) + 1):
            for option in (Sampling(samples, rule, wave) for rule in rules):
                if (paths.drawn(*option) > 1 + limits.waves * wave).mean() <= LONG_WAITS:
                    outcomes[option] = paths.outcome(*option)
    scores = {
        option: truth.mean()
        for option, (truth, tokens) in outcomes.items()
        # The budget must hold on prompts not yet seen, so it is the interval's upper end that has to fit.
        if option == one
        or (tokens.mean() <= allowed.mean() and estimate(tokens - allowed, alpha=0.05, bounds=None).high <= 0)
    }
    best = max(scores.values())
    quick = {
        option: score for option, score in scores.items() if (paths.drawn(*option) == 1).mean() >= AT_ONCE
    }
    if limits.waves == 1 and best - max(quick.values()) <= GIVEN_FOR_SPEED * (best - scores[one]):
        scores, best = quick, max(quick.values())
    enough = best - GIVEN_UP * (best - scores[one])
    good = [option for option in scores if scores[option] >= enough]
    return min(good, key=lambda option: (outcomes[option][1].mean(), -(option.wave or 0)))


def _rules(paths: Paths, samples: int, reward_version: int | None) -> list[Stopping]:
    """A logistic model of whether drawing on to `samples` would raise the true score, at many thresholds."""
    from sklearn.linear_model import LogisticRegression

    seen = paths.signs[:, :, : samples - 1]
    known = ~np.isnan(seen[..., 0])
    helps = (paths.truth[..., samples - 1 : samples] > paths.truth[..., : samples - 1])[known]
    if helps.all() or not helps.any():
        return []
    weights = LogisticRegression(max_iter=500).fit(seen[known], helps).coef_[0].round(4)
    thresholds = np.quantile(seen[known] @ weights, np.linspace(0.02, 1, 50)).round(4) + 1e-3
    return [Stopping(tuple(weights.tolist()), t, reward_version) for t in np.unique(thresholds).tolist()]
