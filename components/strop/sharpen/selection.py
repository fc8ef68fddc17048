"""Score a prompt's candidates, and keep the original unless another is clearly better."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from strop.errors import InputError, ServiceError
from strop.llm.chat import PromptTooLong
from strop.llm.client import concurrently
from strop.scoring import agreement, judge
from strop.settings.sharpen import SelectorName
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Toolkit
from strop.sharpen.tasks import Task

# The reward model measures its own uncertainty. For the others, a lead this small is taken for noise.
NOISE = {"checks": 0.0, "judge": 0.1, "agreement": 0.05, "logprob": 0.05}


@dataclass(frozen=True)
class Ranking:
    scores: dict[int, float]
    """By position. A candidate that failed, or that the judge could not grade, has none."""
    best: int = 0
    lead: float = 0.0
    """The best one's score over the original's."""
    uncertainty: float = 0.0

    @property
    def winner(self) -> int:
        return self.best if self.lead > self.uncertainty + 1e-9 else 0

    @property
    def values(self) -> np.ndarray:
        return np.array(list(self.scores.values()))


def available(wanted: SelectorName | None, task: Task, toolkit: Toolkit) -> SelectorName:
    """The selector that is wanted or, where it needs a reward model and there is none, one that does not."""
    if wanted == "checks" and not task.checks:
        raise InputError(f"The prompt {task.prompt.text[:60]!r} has no checks to select by. Give it some.")
    if wanted == "reward" and not toolkit.reward and toolkit.live:
        raise ServiceError(
            "The policy selects by the reward model, and none is in use. Roll the policy back."
        )
    if wanted and (wanted != "reward" or toolkit.reward):
        return wanted
    return "checks" if task.checks else "reward" if toolkit.reward else "agreement"


@dataclass
class Selector:
    """Ranks one task's candidates as they grow in number, reading each text once."""

    name: SelectorName
    task: Task
    toolkit: Toolkit
    ratings: dict[str, judge.Rating | None] = field(default_factory=dict)
    _rewards: dict[str, np.ndarray] = field(default_factory=dict)

    def rank(self, candidates: Sequence[Candidate]) -> Ranking:
        usable = {i: candidate for i, candidate in enumerate(candidates) if not candidate.failure}
        if self.name == "judge":
            self._rate([candidate.text for candidate in usable.values()])
            usable = {i: candidate for i, candidate in usable.items() if self.ratings[candidate.text]}
            if 0 not in usable and not candidates[0].failure:
                raise ServiceError(
                    "The judge gave the original no score. Set chat.judge_model to a stronger one."
                )
        if not usable:
            return Ranking({})
        members = dict(zip(usable, self._members(list(usable.values())), strict=True))
        scores = {i: float(row.mean()) for i, row in members.items()}
        best = max(scores, key=scores.__getitem__)
        if 0 not in scores:
            return Ranking(scores, best, np.inf)
        gap = members[best] - members[0]
        spread = float(gap.std(ddof=1)) if gap.size > 1 else NOISE[self.name]
        return Ranking(scores, best, float(gap.mean()), spread)

    def _members(self, candidates: list[Candidate]) -> np.ndarray:
        """For each candidate, its score or the scores of the reward model's ensemble."""
        texts, checks = [candidate.text for candidate in candidates], self.task.checks
        match self.name:
            case "reward":
                return self._reward(texts)
            case "checks":
                return np.array([np.mean([check.passes(text) for check in checks]) for text in texts])
            case "judge":
                return np.array([rating.score for text in texts if (rating := self.ratings[text])])
            case "agreement":
                return agreement.signals(texts, np.zeros(len(texts))).mean(1)
        if any(candidate.logprob is None for candidate in candidates):
            raise InputError(
                "An answer has no log-probability: it was given, or the server sends none. Use another selector."
            )
        return np.array([candidate.logprob for candidate in candidates])

    def _reward(self, texts: list[str]) -> np.ndarray:
        from strop.reward.model import Scores

        model = self.toolkit.reward
        assert model
        if new := [text for text in dict.fromkeys(texts) if text not in self._rewards]:
            with self.toolkit.scoring:
                scores = model.score([(self.task.prompt.text, text) for text in new], self.toolkit.replay)
            self._rewards |= zip(new, scores.members, strict=True)
        return model.in_set(texts, Scores(np.array([self._rewards[text] for text in texts]))).members

    def _rate(self, texts: list[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self.ratings]
        found = concurrently(lambda text: rating(self.toolkit, self.task, text), new, len(texts) or 1)
        self.ratings |= zip(new, found, strict=True)


def rating(toolkit: Toolkit, task: Task, text: str) -> judge.Rating | None:
    """None where the judge gives no verdict."""
    try:
        return judge.rate(toolkit.judge, task.prompt.text, text, toolkit.settings.sharpen.rubric)
    except (judge.NoVerdict, PromptTooLong):
        return None
