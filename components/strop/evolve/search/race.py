"""One search for a better text: its budget, the candidates seen so far, and which of them leads."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.behaviour import Case
from strop.evolve.search.constraints import Breach, Constraints, gist
from strop.evolve.search.rollouts import Metered, Rollouts
from strop.evolve.targets.target import Parts
from strop.settings.evolve import EvolveSettings

SCREEN = 8
HEAT = 4
"""Validation examples between looks at whether a candidate is still in the race."""


@dataclass
class Search:
    constraints: Constraints
    validation: Sequence[Case]
    rollouts: Rollouts
    reflector: Metered
    judge: Metered
    candidates: list[Parts] = field(default_factory=list)
    """Those that kept to the constraints."""
    dropped: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.monotonic)

    @property
    def settings(self) -> EvolveSettings:
        return self.constraints.settings.evolve

    @property
    def seed(self) -> Parts:
        return self.constraints.target.parts

    @property
    def screen(self) -> Sequence[Case]:
        """The validation examples that a candidate meets during the search. Only the best meet the rest."""
        return self.validation[:SCREEN]

    @property
    def minibatch(self) -> int:
        return min(self.settings.minibatch, len(self.constraints.train))

    @property
    def calls(self) -> int:
        return len(self.rollouts.done)

    @property
    def tokens(self) -> int:
        spent = sum(rollout.tokens for rollout in self.rollouts.done.values())
        return spent + self.reflector.tokens + self.judge.tokens

    def affords(self, calls: int) -> bool:
        limits = self.settings
        return (
            self.calls + calls <= limits.calls
            and self.tokens < (limits.tokens or math.inf)
            and time.monotonic() - self.started < (limits.seconds or math.inf)
        )

    def admit(self, proposal: Parts | Breach) -> Breach | None:
        """Take a proposal in as a candidate, or say why no rollout will be spent on it."""
        if isinstance(proposal, Breach):
            breach: Breach | None = proposal
        elif self._gist(proposal) in map(self._gist, [self.seed, *self.candidates]):
            breach = Breach("near-duplicate", "it says the same as a text that was already tried")
        elif not (breach := self.constraints.breach(proposal)):
            self.candidates.append(proposal)
        if breach:
            self.dropped[breach.name] += 1
        return breach

    def race(self, parts: Parts, rival: Parts, cases: Sequence[Case]) -> bool:
        """Run a candidate on these examples, giving up once it is a standard error behind. True if it finished."""
        gaps: list[float] = []
        for start in range(0, len(cases), HEAT):
            if sum(gaps) < -math.sqrt(sum(gap**2 for gap in gaps)):
                self.dropped["fell behind"] += 1
                return False
            heat = cases[start : start + HEAT]
            self.rollouts.run([(each, case) for each in (parts, rival) for case in heat])
            gaps += self.rollouts.gaps(parts, rival, heat)
        return True

    def total(self, parts: Parts, cases: Sequence[Case]) -> float | None:
        """Its summed lead over the starting text. None unless it has met all of these examples."""
        met = all(self.rollouts.known(parts, case) for case in cases)
        return round(sum(self.rollouts.gaps(parts, self.seed, cases)), 9) if met else None

    def leader(self) -> Parts:
        """The best on validation. Training examples settle a tie, and after them the earliest text wins."""
        scored = [(self.total(parts, self.validation), parts) for parts in (self.seed, *self.candidates)]
        finished = [
            ((score, self._training_lead(parts)), parts) for score, parts in scored if score is not None
        ]
        return max(finished, key=lambda entry: entry[0])[1] if finished else self.seed

    def _gist(self, parts: Parts) -> object:
        return gist({name: self.constraints.target.essence(part) for name, part in parts.items()})

    def _training_lead(self, parts: Parts) -> float:
        return sum(self.rollouts.gaps(parts, self.seed, self.constraints.train))


def affordable(validation: Sequence[Case], calls: int) -> Sequence[Case]:
    """A validation pass takes at most a sixth of the budget, unless that would leave it too small to tell."""
    return validation[: max(10, calls // 6)]
