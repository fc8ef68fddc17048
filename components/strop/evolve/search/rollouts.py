"""Try a version of the text on examples. No version meets an example twice."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from strop.behaviour import Case, Run, agent_runner, as_graded, is_own_file
from strop.errors import ServiceError
from strop.evolve.scorers import shown
from strop.evolve.targets.target import Parts, Target
from strop.llm import ChatModel, PromptTooLong, Reply, Request, concurrently
from strop.release import GIVE_UP_AFTER
from strop.scoring import Scorer, grade
from strop.store import Store, key

Perform = Callable[[Parts, Case], Run]


@dataclass(frozen=True)
class Rollout:
    score: float | None
    """None sets the answer aside, and the feedback says why."""
    feedback: str
    answer: str = ""
    tokens: int = 0
    seconds: float = 0.0


class Metered:
    """A model that counts its use. Replays count too, so that a resumed run stops where the first would."""

    def __init__(self, model: ChatModel) -> None:
        self.model, self.calls, self.tokens = model, 0, 0
        self._counting = threading.Lock()

    @property
    def identity(self) -> str:
        return self.model.identity

    @property
    def concurrency(self) -> int:
        return self.model.concurrency

    def complete(self, request: Request) -> Reply:
        reply = self.model.complete(request)
        with self._counting:
            self.calls, self.tokens = self.calls + 1, self.tokens + reply.tokens
        return reply


@dataclass
class Rollouts:
    perform: Perform
    scorer: Scorer[Case, Run]
    concurrency: int
    done: dict[tuple[int, str], Rollout] = field(default_factory=dict)

    def of(self, parts: Parts, cases: Sequence[Case]) -> list[Rollout]:
        return self.run([(parts, case) for case in cases])

    def run(self, wanted: Sequence[tuple[Parts, Case]]) -> list[Rollout]:
        missing = {_key(*each): each for each in wanted if _key(*each) not in self.done}
        for name, rollout in zip(
            missing, concurrently(self._one, missing.values(), self.concurrency), strict=True
        ):
            self.done[name] = rollout
        if len(reasons := self.unscored()) >= max(GIVE_UP_AFTER, len(self.done) / 2):
            raise ServiceError(
                f"{len(reasons)} of {len(self.done)} answers could not be scored. {reasons[-1]}"
            )
        return [self.done[_key(*each)] for each in wanted]

    def known(self, parts: Parts, case: Case) -> Rollout | None:
        return self.done.get(_key(parts, case))

    def unscored(self) -> list[str]:
        return [rollout.feedback for rollout in self.done.values() if rollout.score is None]

    def gaps(self, parts: Parts, rival: Parts, cases: Sequence[Case]) -> list[float]:
        """The lead on each example that both have met, and have a score for."""
        both = ((self.known(parts, case), self.known(rival, case)) for case in cases)
        return [a.score - b.score for a, b in both if a and b and a.score is not None and b.score is not None]

    def _one(self, wanted: tuple[Parts, Case]) -> Rollout:
        parts, case = wanted
        try:
            run = as_graded(case, self.perform(parts, case))
        except PromptTooLong as error:
            return Rollout(None, str(error))
        score = grade(self.scorer, case, run)
        feedback = score.feedback or f"It scored {score.value:.2g} out of 1."
        return Rollout(score.value, feedback, shown(run), run.tokens, run.seconds)


def through_agent(store: Store, target: Target) -> Perform:
    """An agent that reads the file itself sees the candidate in its place. Any other is given it as guidance."""
    runner = agent_runner(store, replay=True)

    def perform(parts: Parts, case: Case) -> Run:
        if is_own_file(store.settings.agent, target.path):
            replaced = {target.path: target.written(parts).encode()}
            return agent_runner(store, replay=True, replaced=replaced).run(case, "")
        return runner.run(*target.given(parts, case))

    return perform


def _key(parts: Parts, case: Case) -> tuple[int, str]:
    return key(sorted(parts.items())), case.id
