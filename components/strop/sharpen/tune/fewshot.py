"""Tune a system prompt with DSPy's BootstrapFewShot, from the outputs that labels prefer."""

from dataclasses import replace
from typing import Any

import numpy as np

from strop.errors import InputError, StropError
from strop.labels import preferred_outputs, teachers
from strop.llm import concurrently, redact, under
from strop.release import Attempt, Side, assets, gate, texts
from strop.scoring import Kind
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy
from strop.sharpen.selection import Selector
from strop.sharpen.sharpening import Sharpening, sharpen
from strop.sharpen.tasks import Task, stored_tasks
from strop.sharpen.tune.exam import held_out_exam
from strop.sharpen.tune.quoted import NAME
from strop.store import Store
from strop_prompts import render

DEMONSTRATIONS = 4
TRAINING_EXAMPLES = 32
LONGEST_EXAMPLE = 2000


def tune_prompt(store: Store, models: Models, run_id: str) -> Attempt | None:
    """Make the text asset `examples` and judge it. None if it is the text already in use."""
    validation, test = (held_out_exam(store, models, split) for split in ("validation", "test"))
    champion = assets.champion(store, NAME)
    before = texts.version_text(store, champion) if champion else ""
    kind: Kind = "own" if store.settings.scorer.by else "reward" if models.reward else "judge"
    shown = [
        {k: redact(each[k]) for k in ("task", "answer")} for each in _demonstrations(store, models, kind)
    ]
    text = render("llm/examples", examples=shown)
    if text == before:
        return None
    sides = [_answering(models, system) for system in (text, before)]
    gaps = concurrently(
        lambda task: validation.truth(task, sides[0](task, 0)) - validation.truth(task, sides[1](task, 0)),
        validation.tasks,
        store.settings.chat.concurrency,
    )
    screened_out = bool(np.nanmean(list(gaps)) <= 0)
    # The examples were chosen by that scorer, or by the labels that it gave.
    chooser = replace(models.scorer(kind).identity, teachers=teachers(store))
    evidence, _ = test.compare(store, NAME, sides, [chooser])
    against = "the champion" if champion else "no examples"
    evidence = replace(evidence, against=against, screened_out=screened_out)
    version = texts.register_text(store, NAME, text, before, run_id)
    return gate.submit(store, version, champion.number if champion else None, evidence)


def _answering(models: Models, system: str) -> Side[Task, Sharpening]:
    """One answer, with this system text in front."""

    def answer(task: Task, _: int) -> Sharpening:
        if isinstance(task, CallerTask):
            return sharpen(replace(task, messages=under(task.messages, system)), Policy("agreement"), models)
        prompt = replace(task.prompt, messages=tuple(under(task.chat(), system)))
        return sharpen(prompt, Policy("agreement"), models)

    return answer


def _demonstrations(store: Store, models: Models, kind: Kind) -> list[Any]:
    """The LLM's own answers where they are as good as a prompt's winner, and winners for the rest.

    The text is served to everyone, so it quotes no caller.
    """
    import dspy

    from strop.llm import dspy_lm

    best = [
        w
        for w in preferred_outputs(store)
        if w.split == "train" and not w.callers and len(w.prompt.text + w.text) <= LONGEST_EXAMPLE
    ]
    if not best:
        raise InputError(
            "There are no preferred outputs to learn from. Callers' conversations are never quoted, so give examples "
            "of your own: `strop import FILE` or `strop bootstrap FILE`."
        )
    tasks = {w.prompt.text: Task(w.prompt) for w in best}
    tasks |= {task.text: task for task in stored_tasks(store, "train", checkable=True)}

    def as_good(example: Any, prediction: Any, trace: Any = None) -> bool:
        task, answers = tasks[example.task], [Candidate(prediction.answer), Candidate(example.answer)]
        if not prediction.answer:
            return False
        ranking = Selector(models.scorer("checks" if task.checks else kind), task).rank(answers)
        return ranking.scores.get(0, -np.inf) >= (1 if task.checks else ranking.scores.get(1, np.inf))

    class Answer(dspy.Module):
        def __init__(self) -> None:
            self.predict = dspy.Predict(dspy.Signature("task -> answer", render("llm/examples", examples=[])))

        def forward(self, task: str) -> Any:
            try:
                return self.predict(task=task)
            except dspy.utils.exceptions.AdapterParseError:
                return dspy.Prediction(answer="")

    examples = [dspy.Example(task=w.prompt.text, answer=w.text).with_inputs("task") for w in best]
    optimiser = dspy.BootstrapFewShot(
        as_good, max_bootstrapped_demos=DEMONSTRATIONS // 2, max_labeled_demos=DEMONSTRATIONS, max_errors=1
    )
    try:
        with dspy.context(lm=dspy_lm(models.model())):
            return optimiser.compile(Answer(), trainset=examples[:TRAINING_EXAMPLES]).predict.demos
    except dspy.LMError as error:
        raise (error.__cause__ if isinstance(error.__cause__, StropError) else error) from None
