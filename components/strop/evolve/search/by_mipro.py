"""DSPy's MIPROv2, joined to a search. It chooses instructions only, since a file has no place for demos."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import dspy
import optuna

from strop.behaviour import Case
from strop.errors import ServiceError, StropError
from strop.evolve.search.race import Search
from strop.evolve.targets.target import WHOLE
from strop.llm import dspy_lm, redact

MAX_CANDIDATES = 18


class Lenient(dspy.XMLAdapter):
    """Small models often answer without the tags. When one field is wanted, the whole reply is that field."""

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        (name, *others) = signature.output_fields
        if others or (f"<{name}>" in completion and f"</{name}>" in completion):
            return super().parse(signature, completion)
        return {name: completion.replace(f"<{name}>", "").replace(f"</{name}>", "").strip()}


def optimise(search: Search) -> None:
    cases = {case.id: case for case in (*search.constraints.train, *search.validation)}
    admitted = {search.seed[WHOLE]: True}
    errors: list[Exception] = []
    turn = threading.Lock()

    def score(example: Any, prediction: Any, trace: Any = None) -> float:
        """The text is tried as it will be deployed, not inside DSPy's prompt. A refused one scores nothing."""
        text = search.seed[WHOLE] if prediction.text == start else prediction.text.strip()
        try:
            with turn:
                if text not in admitted:
                    admitted[text] = not search.admit({WHOLE: text})
                parts, case = {WHOLE: text}, cases[example.id]
                if admitted[text] and not errors and not search.rollouts.known(parts, case):
                    batch = search.validation if case in search.validation else [case]
                    search.rollouts.of(parts, batch if search.affords(len(batch)) else [])
        except Exception as error:
            # DSPy would count it as a score of 0, and carry on.
            errors.append(error)
        # Its lead over the starting text, so that an answer that was set aside counts neither way.
        parts, case = {WHOLE: text}, cases[example.id]
        if not search.rollouts.known(parts, case):
            return 0.0
        return (1 + sum(search.rollouts.gaps(parts, search.seed, [case]))) / 2

    program, reflector = _Program(search.seed[WHOLE]), dspy_lm(search.reflector)
    start = program.answer.signature.instructions
    search.rollouts.of(search.seed, search.validation)
    count = max(2, min(MAX_CANDIDATES, search.settings.calls // len(search.validation)))
    optimiser = dspy.MIPROv2(
        score,
        prompt_model=reflector.copy(max_tokens=search.settings.reflection_tokens),
        task_model=reflector,
        max_bootstrapped_demos=0,
        max_labeled_demos=0,
        auto=None,
        num_candidates=count,
        num_threads=1,
        seed=search.settings.seed,
    )
    with _quiet(), dspy.context(adapter=Lenient()):
        try:
            optimiser.compile(
                program,
                trainset=[_example(case) for case in search.constraints.train],
                valset=[_example(case) for case in search.validation],
                num_trials=3 * count,
                minibatch=False,
                program_aware_proposer=False,
                fewshot_aware_proposer=False,
            )
        except Exception as error:
            cause = error.__cause__
            raise (
                cause if isinstance(cause, StropError) else ServiceError(f"MIPROv2 failed: {error}")
            ) from None
    if errors:
        raise errors[0]


class _Program(dspy.Module):
    """Hands its instructions to the metric, which runs them."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.answer = dspy.Predict(dspy.Signature("task -> answer", text))

    def forward(self, task: str) -> Any:
        return dspy.Prediction(text=self.answer.signature.instructions)


def _example(case: Case) -> Any:
    answer = " or ".join(case.validator.expected) or case.ground_truth or case.expected_behavior
    return dspy.Example(id=case.id, task=redact(case.prompt), answer=answer and redact(answer)).with_inputs(
        "task"
    )


@contextmanager
def _quiet() -> Iterator[None]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("dspy").setLevel(logging.ERROR)
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        yield
