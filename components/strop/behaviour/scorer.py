"""Cases as the one scorer and the one comparison take them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.behaviour.validators import check, needs_judge
from strop.conversations import Prompt
from strop.llm import ChatModel, chat_model
from strop.release import Example, Side
from strop.scoring import EachAlone, Identity, Score, Scorer, judge_identity, own_scorer
from strop.store import Store

VALIDATORS = Identity("checks", "validators")


@dataclass(frozen=True)
class CaseScorer:
    """Each case's own validator or, for the cases that `takes` picks, another scorer."""

    cases: Sequence[Case]
    judge: ChatModel
    other: Scorer[Case, Run] | None = None
    takes: Callable[[Case], bool] = lambda case: not case.has_validator

    @property
    def graders(self) -> list[Identity]:
        """Those that have a part in grading these cases, with the validators last."""
        found = dict.fromkeys(self._scorer(case).identity for case in self.cases)
        return sorted(found, key=lambda identity: identity == VALIDATORS)

    @property
    def identity(self) -> Identity:
        return self.graders[0]

    def score(self, case: Case, runs: Sequence[Run]) -> list[Score]:
        """The user's scorer sees each run's whole request. A judge never sees the text under test."""
        scorer = self._scorer(case)
        if scorer.identity.kind != "own":
            return scorer.score(case, runs)
        asked = (case.model_copy(update={"messages": run.asked or case.messages}) for run in runs)
        return [scorer.score(each, [run])[0] for each, run in zip(asked, runs, strict=True)]

    def _scorer(self, case: Case) -> Scorer[Case, Run]:
        if self.other and self.takes(case):
            return self.other
        identity = judge_identity(self.judge) if needs_judge(case) else VALIDATORS
        return EachAlone(identity, lambda case, run: check(case, run, self.judge))


def case_scorer(store: Store, cases: Sequence[Case], replay: bool = False) -> CaseScorer:
    settings = store.settings
    scorer = CaseScorer(
        cases, chat_model(settings.chat, settings.chat.judge_model, store if replay else None)
    )
    if not settings.agent.validators:
        return replace(scorer, other=own_scorer(settings.scorer), takes=lambda case: True)
    return (
        scorer if all(c.has_validator for c in cases) else replace(scorer, other=own_scorer(settings.scorer))
    )


def example(case: Case, category: str | None = None) -> Example[Case]:
    prompt = Prompt.of(case.chat(), conversation=case.conversation)
    return Example(case, prompt, case.cluster, case.category if category is None else category)


def sides(parallel: int, *versions: Side[Case, Run]) -> list[Side[Case, Run]]:
    """The versions, held to `parallel` runs at once between them."""
    slots = threading.Semaphore(parallel)

    def held(version: Side[Case, Run]) -> Side[Case, Run]:
        def side(case: Case, repeat: int) -> Run:
            with slots:
                return as_graded(case, version(case, repeat))

        return side

    return list(map(held, versions))


def as_graded(case: Case, run: Run) -> Run:
    """A long answer in words has already shown that it uses no tool, so it need not finish."""
    return replace(run, cut_off=False) if case.validator.type == "no_tool_used" else run
