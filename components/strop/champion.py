"""What `strop.load()` gives: a goal's champions, for use from Python."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from strop.conversations import Prompt
from strop.errors import InputError, ServiceError
from strop.llm import Message
from strop.release import REWARD, champions
from strop.reward import no_model, stored_model
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward import RewardModel
    from strop.sharpen import Sharpening

FRESH_SECONDS = 0.5
Asked = str | Sequence[Message]


@dataclass(frozen=True)
class Ranked:
    index: int
    """Its place in the list that was given."""
    output: str
    score: float
    uncertainty: float
    version: int | None


class Champion:
    """Safe to share between threads. It follows promotions and rollbacks within a second."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._model: RewardModel | None = None
        self._checked = -math.inf

    @property
    def version(self) -> int | None:
        """The reward model in use, if there is one."""
        model = self._current()
        return model.version if model else None

    @overload
    def score(self, prompt: Asked, output: str) -> float: ...

    @overload
    def score(self, prompt: Asked | Sequence[Asked], output: list[str] | tuple[str, ...]) -> list[float]: ...

    def score(self, prompt: Any, output: str | Sequence[str]) -> float | list[float]:
        """Score one output, or a list of them for one prompt or for a prompt each. Higher is better."""
        outputs = [output] if isinstance(output, str) else list(output)
        single = isinstance(prompt, str) or (len(prompt) > 0 and isinstance(prompt[0], Mapping))
        prompts = [prompt] * len(outputs) if single else prompt
        if len(prompts) != len(outputs):
            raise InputError(
                f"There are {len(prompts)} prompts and {len(outputs)} outputs. Give one for each."
            )
        examples = [(Prompt.of(asked).text, text) for asked, text in zip(prompts, outputs, strict=True)]
        scores = self._required().score(examples).values.tolist()
        return scores[0] if isinstance(output, str) else scores

    def rank(self, prompt: Asked, outputs: Sequence[str]) -> list[Ranked]:
        """Best first."""
        model = self._required()
        scores = model.rank(Prompt.of(prompt).text, outputs)
        rows = enumerate(zip(outputs, scores.values.tolist(), scores.uncertainty.tolist(), strict=True))
        return sorted(
            (Ranked(index, *row, model.version) for index, row in rows), key=lambda found: -found.score
        )

    def sharpen(self, prompt: Asked, output: str | None = None, checks: Sequence[Any] = ()) -> "Sharpening":
        """A better answer than `output`, or than the LLM's first. See `.output`, `.improved` and `.tokens`."""
        from strop.sharpen import sharpen_prompt

        return sharpen_prompt(self._store, self._current(), prompt, output, checks)

    def __call__(self, example: Any, prediction: Any, *_: Any, **__: Any) -> float:
        """A DSPy metric or reward function, from 0 to 1: the example's inputs against the last predicted field."""
        from strop.reward import probability

        inputs = example if isinstance(example, Mapping) else example.inputs()
        score = self.score("\n\n".join(map(str, inputs.values())), str(list(prediction.values())[-1]))
        return float(probability(np.array(score)))

    def _required(self) -> "RewardModel":
        if (model := self._current()) is None:
            raise no_model(self._store)
        return model

    def _current(self) -> "RewardModel | None":
        with self._lock:
            if time.monotonic() - self._checked > FRESH_SECONDS:
                loaded = self._model.version if self._model else None
                try:
                    number = champions(self._store).get(REWARD.name)
                except ServiceError:
                    # While Postgres is down nothing can be promoted, so the loaded model is still the champion.
                    if loaded is None:
                        raise
                    number = loaded
                if number != loaded:
                    self._model = None if number is None else stored_model(self._store, number)
                self._checked = time.monotonic()
            return self._model
