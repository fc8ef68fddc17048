"""What sharpening works with: chat models, the reward model and, unless it is serving, the store."""

import secrets
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from strop.llm import ChatModel, chat_model, trace
from strop.release import tracking
from strop.reward import RewardScorer, champion_model
from strop.scoring import LOGPROB, Agreement, Kind, Scorer, checks_scorer, judge_scorer, own_scorer
from strop.settings import Settings
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward import RewardModel


@dataclass(frozen=True)
class Models:
    settings: Settings
    reward: "RewardModel | None" = None
    store: Store | None = None
    """For replayed replies and cached features. Without it, no database is used."""
    live: bool = False
    """Someone is waiting: its calls go first, and the policy's time limit holds."""
    _models: dict[str | None, ChatModel] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, store: Store) -> "Models":
        return cls(store.settings, champion_model(store), store)

    @property
    def replay(self) -> Store | None:
        return self.store if self.settings.sharpen.replay else None

    @property
    def judge(self) -> ChatModel:
        return self.model(self.settings.chat.judge_model)

    def model(self, name: str | None = None) -> ChatModel:
        return self._models.setdefault(name, chat_model(self.settings.chat, name, self.replay, self.live))

    def scorer(self, kind: Kind, by: str | None = None, grading: bool = False) -> Scorer[Any, Any]:
        """`by` names the user's own, in place of `scorer.by`. One for `grading` keeps to a scale from 0 to 1."""
        match kind:
            case "checks":
                return checks_scorer(partial=not grading)
            case "own":
                return own_scorer(self.settings.scorer, by)
            case "judge":
                return judge_scorer(self.judge, self.settings.sharpen.rubric)
            case "reward":
                assert self.reward
                return RewardScorer(self.reward, self.store, grading, cache=bool(self.replay))
        return Agreement() if kind == "agreement" else LOGPROB

    def first_sample(self) -> int:
        """Samples are numbered from zero where they are replayed, and from anywhere where they are not."""
        return 0 if self.replay else secrets.randbelow(2**30)


def traced(store: Store, name: str) -> AbstractContextManager[None]:
    """Inside, LLM calls go to one MLflow trace, if the settings ask for that."""
    return trace(name, tracking.experiment_id(store)) if store.settings.sharpen.trace else nullcontext()
