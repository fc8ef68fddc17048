"""What sharpening works with: chat models, the reward model and, unless it is serving, the store."""

import secrets
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from strop.llm.chat import ChatModel
from strop.llm.client import chat_model
from strop.llm.traces import trace
from strop.release import tracking
from strop.reward.loading import champion_model
from strop.settings import Settings
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward.model import RewardModel


@dataclass(frozen=True)
class Toolkit:
    settings: Settings
    reward: "RewardModel | None" = None
    store: Store | None = None
    """For replayed replies and cached features. Without it, no database is used."""
    live: bool = False
    """Someone is waiting: its calls go first, and the policy's time limit holds."""
    scoring: threading.Lock = field(default_factory=threading.Lock, repr=False)
    _models: dict[str | None, ChatModel] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, store: Store) -> "Toolkit":
        return cls(store.settings, champion_model(store), store)

    @property
    def replay(self) -> Store | None:
        return self.store if self.settings.sharpen.replay else None

    @property
    def judge(self) -> ChatModel:
        return self.model(self.settings.chat.judge_model)

    def model(self, name: str | None = None) -> ChatModel:
        return self._models.setdefault(name, chat_model(self.settings.chat, name, self.replay, self.live))

    def first_sample(self) -> int:
        """Samples are numbered from zero where they are replayed, and from anywhere where they are not."""
        return 0 if self.replay else secrets.randbelow(2**30)


def traced(store: Store, name: str) -> AbstractContextManager[None]:
    """Inside, LLM calls go to one MLflow trace, if the settings ask for that."""
    return trace(name, tracking.experiment_id(store)) if store.settings.sharpen.trace else nullcontext()
