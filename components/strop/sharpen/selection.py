"""Score a prompt's candidates, and keep the original unless another is clearly better."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import multimode

import numpy as np

from strop.errors import InputError, ServiceError
from strop.scoring import EachAlone, Kind, Score, Scorer
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy
from strop.sharpen.tasks import Task

VOTERS = 3


@dataclass(frozen=True)
class Ranking:
    scores: dict[int, float]
    """By position. A candidate that failed, or that could not be scored, has none."""
    best: int = 0
    lead: float = 0.0
    """The best one's score over the original's."""
    uncertainty: float = 0.0
    voted: bool = False
    """Whether the scores are the shares of samples that make the same tool calls."""

    @property
    def winner(self) -> int:
        return self.best if self.lead > self.uncertainty + 1e-9 else 0

    @property
    def values(self) -> np.ndarray:
        return np.array(list(self.scores.values()))


def unscored(candidates: Sequence[Candidate]) -> Ranking:
    """With no scores to go by, the earliest that has not failed."""
    return Ranking({}, next((i for i, c in enumerate(candidates) if not c.failure), 0), np.inf)


def selecting(policy: Policy, task: Task, models: Models) -> Scorer[Task, Candidate]:
    """The policy's selector or, where that needs a reward model and there is none, one that does not."""
    wanted = policy.selector
    if wanted == "checks" and not task.checks:
        raise InputError(f"The prompt {task.prompt.text[:60]!r} has no checks to select by. Give it some.")
    if wanted == "reward" and not models.reward:
        if models.live:
            raise ServiceError(
                "The policy selects by the reward model, and none is in use. Roll the policy back."
            )
        wanted = None
    at_hand: dict[Kind, object] = {
        "checks": task.checks,
        "own": policy.scorer or models.settings.scorer.by,
        "reward": models.reward,
        "agreement": True,
    }
    return models.scorer(wanted or next(kind for kind, there in at_hand.items() if there), policy.scorer)


@dataclass
class Selector:
    """Ranks one task's candidates as they grow in number, paying for each text once."""

    scorer: Scorer[Task, Candidate]
    task: Task
    known: dict[str, Score] = field(default_factory=dict)

    def rank(self, candidates: Sequence[Candidate]) -> Ranking:
        usable = {i: candidate for i, candidate in enumerate(candidates) if not candidate.failure}
        votes = Counter(candidate.action for candidate in usable.values())
        # Whether to call a tool at all goes by the majority, and a tie by the earliest. No scorer of answers
        # can tell that words were no substitute for a call.
        calling = multimode(bool(candidate.action) for candidate in usable.values())[:1] == [True]
        usable = {i: candidate for i, candidate in usable.items() if bool(candidate.action) == calling}
        voted = calling and self.scorer.identity.kind not in ("own", "judge")
        found = (
            {i: Score(votes[c.action] / votes.total()) for i, c in usable.items()}
            if voted
            else self._scored(usable)
        )
        scores = {i: score.value for i, score in found.items() if score.value is not None}
        if not scores:
            return unscored(candidates)
        best = max(scores, key=lambda i: (scores[i], votes[candidates[i].action]))
        if 0 not in scores:
            # Anything beats an original that failed, and nothing is known to beat one that was not scored.
            return Ranking(scores, best, 0.0 if 0 in usable else np.inf, voted=voted)
        return Ranking(scores, best, scores[best] - scores[0], found[best].uncertainty, voted)

    def settled(self, ranking: Ranking, drawn: int) -> bool | None:
        """Whether more samples are needless, where that takes no stopping rule to tell."""
        if ranking.voted:
            return drawn >= VOTERS
        return (self.scorer.identity.kind in ("checks", "own") and 1 in ranking.scores.values()) or None

    def _scored(self, usable: dict[int, Candidate]) -> dict[int, Score]:
        settled = self.known if isinstance(self.scorer, EachAlone) else {}
        if asked := [candidate for candidate in usable.values() if candidate.text not in settled]:
            asked = list({c.text: c for c in asked}.values()) if settled is self.known else asked
            self.known.update(zip((c.text for c in asked), self.scorer.score(self.task, asked), strict=True))
        return {i: self.known[candidate.text] for i, candidate in usable.items()}
