"""Each way of getting a text. All use the same models, the same message to the task model, and the same feedback."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
from dspy.adapters.base import Prompt
from dspy.teleprompt.gepa.instruction_proposal import InstructionProposer

from benchmarks.evolve.tasks import Task
from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.behaviour.scorer import VALIDATORS
from strop.behaviour.validators import check
from strop.evolve.evolution import optimise
from strop.evolve.search.by_mipro import Lenient
from strop.evolve.search.constraints import Constraints
from strop.evolve.search.race import Search, affordable
from strop.evolve.search.rollouts import Metered, Rollouts
from strop.evolve.targets.reading import parse_target
from strop.evolve.targets.target import WHOLE, Parts, Target
from strop.llm.chat import ChatModel, Request
from strop.llm.dspy_engine import dspy_lm
from strop.scoring.scorer import EachAlone, Score
from strop.settings import Settings


@dataclass(frozen=True)
class Found:
    text: str
    calls: int
    reflections: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class Arena:
    task: Task
    model: ChatModel
    reflector: ChatModel
    settings: Settings
    train: list[Case]
    validation: list[Case]
    test: list[Case]

    @property
    def target(self) -> Target:
        return parse_target(Path("prompt.md"), self.task.start)

    def score(self, case: Case, run: Run) -> Score:
        found = check(case, run, self.reflector)
        return found if found.value else Score(0.0, feedback=f"{found.feedback} {self.task.demand}")

    def rollouts(self) -> Rollouts:
        def perform(parts: Parts, case: Case) -> Run:
            messages = case.under(parts[WHOLE]).chat()
            reply = self.model.complete(Request(messages, self.task.answer_tokens, 0))
            return Run(reply.text, tokens=reply.tokens)

        return Rollouts(perform, EachAlone(VALIDATORS, self.score), self.model.concurrency)


def by_strop(arena: Arena, seed: int, calls: int, optimiser: str = "gepa") -> Found:
    settings = arena.settings.changed(evolve={"seed": seed, "calls": calls, "optimiser": optimiser})
    constraints, reflector = (
        Constraints(arena.target, settings, arena.train, arena.test),
        Metered(arena.reflector),
    )
    validation = affordable(arena.validation, calls)
    search = Search(constraints, validation, arena.rollouts(), reflector, Metered(arena.reflector))
    optimise(search)
    return Found(search.leader()[WHOLE], search.calls, reflector.calls, dict(search.dropped))


def by_stock_gepa(arena: Arena, seed: int, calls: int) -> Found:
    """`dspy.GEPA` with its defaults, but for adapters that small models can satisfy.

    It checks its budget between iterations, so it can overrun.
    """
    model, reflector = Metered(arena.model), Metered(arena.reflector)
    cases = {case.prompt: case for case in arena.train + arena.validation}

    def metric(
        gold: Any, guess: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None
    ) -> Any:
        found = arena.score(cases[gold.task], Run(guess.answer))
        return dspy.Prediction(score=found.value, feedback=found.feedback)

    def examples(own: list[Case]) -> list[Any]:
        return [dspy.Example(task=case.prompt).with_inputs("task") for case in own]

    reflection_lm = dspy_lm(reflector).copy(max_tokens=arena.settings.evolve.reflection_tokens)
    optimiser = dspy.GEPA(
        metric,
        max_metric_calls=calls,
        reflection_lm=reflection_lm,
        instruction_proposer=InstructionProposer(adapter=Lenient()),
        num_threads=16,
        seed=seed,
    )
    with dspy.context(
        lm=dspy_lm(model).copy(max_tokens=arena.task.answer_tokens, temperature=0), adapter=_Plain()
    ):
        program = optimiser.compile(
            dspy.Predict(dspy.Signature("task -> answer", arena.task.start)),
            trainset=examples(arena.train),
            valset=examples(arena.validation),
        )
    if not model.calls:
        raise RuntimeError("Stock GEPA never reached the task model. DSPy scores such errors as 0.")
    return Found(program.signature.instructions, model.calls, reflector.calls, {})


class _Plain(Lenient):
    """A model of this size cannot follow DSPy's field format, which would leave stock GEPA at zero."""

    def format(self, signature: Any, demos: Any, inputs: dict[str, Any]) -> Prompt:
        return Prompt([dspy.lm15.Message.user(inputs["task"])], system=signature.instructions)
