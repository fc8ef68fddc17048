"""Tune a system prompt with DSPy's BootstrapFewShot, from the outputs that labels prefer."""

from dataclasses import replace
from typing import Any

import numpy as np

from strop.conversations.records import Prompt
from strop.errors import InputError, StropError
from strop.labels.winners import winners
from strop.release import assets, gate, texts
from strop.release.gate import Attempt
from strop.release.verdict import Evidence
from strop.scoring.checks import passes
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Toolkit
from strop.sharpen.policy import ONE_ANSWER
from strop.sharpen.selection import Selector
from strop.sharpen.sharpening import sharpen
from strop.sharpen.tasks import Task, stored_tasks
from strop.sharpen.tune.evaluation import offer_for_review
from strop.sharpen.tune.exam import Exam, Played, graded, held_out_exam
from strop.store import Store
from strop_prompts import render

NAME = "examples"
DEMONSTRATIONS = 4
TRAINING_EXAMPLES = 32
LONGEST_EXAMPLE = 2000


def tune_prompt(store: Store, toolkit: Toolkit, run_id: str) -> Attempt | None:
    """Make the text asset `examples` and judge it. None if it is the text already in use."""
    validation, test = (held_out_exam(store, toolkit, split) for split in ("validation", "test"))
    champion = assets.champion(store, NAME)
    before = texts.version_text(store, champion) if champion else ""
    text = render("llm/examples", examples=_demonstrations(store, toolkit))
    if text == before:
        return None
    lead = np.nanmean(_answer(validation, text).truth - _answer(validation, before).truth)
    ours, theirs = _answer(test, text), _answer(test, before)
    if not test.grader.verified:
        offer_for_review(store, test, ours, theirs)
    known = graded(ours.truth, theirs.truth)
    evidence = Evidence(
        ours.truth[known],
        theirs.truth[known],
        test.groups[known],
        against="the champion" if champion else "no examples",
        verified=test.grader.verified,
        screened_out=bool(lead <= 0),
        notes={"tokens": round(ours.tokens.mean()), "tokens before": round(theirs.tokens.mean())},
    )
    version = texts.register_text(store, NAME, text, before, run_id)
    return gate.submit(store, version, champion.number if champion else None, evidence)


def _answer(exam: Exam, system: str) -> Played:
    """One answer to each task, with this system text in front."""

    def prompt(task: Task) -> Prompt:
        front = [{"role": "system", "content": system}] if system else []
        return replace(task.prompt, messages=(*front, *task.prompt.chat()))

    return exam.sit(lambda task: sharpen(prompt(task), ONE_ANSWER, exam.grader.toolkit), "answering")


def _demonstrations(store: Store, toolkit: Toolkit) -> list[Any]:
    """The LLM's own answers where they are as good as a prompt's winner, and winners for the rest."""
    import dspy

    from strop.llm.dspy_lm import dspy_lm

    best = [
        w for w in winners(store) if w.split == "train" and len(w.prompt.text + w.text) <= LONGEST_EXAMPLE
    ]
    if not best:
        raise InputError(
            "There are no preferred outputs to learn from. Run `strop import` or `strop bootstrap`."
        )
    checks = {task.prompt.text: task.checks for task in stored_tasks(store, "train", checkable=True)}

    def as_good(example: Any, prediction: Any, trace: Any = None) -> bool:
        if not prediction.answer:
            return False
        if example.task in checks:
            return passes(checks[example.task], prediction.answer)
        selector = Selector("reward" if toolkit.reward else "judge", Task(Prompt(example.task)), toolkit)
        return selector.rank([Candidate(prediction.answer), Candidate(example.answer)]).best == 0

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
        with dspy.context(lm=dspy_lm(toolkit.model())):
            return optimiser.compile(Answer(), trainset=examples[:TRAINING_EXAMPLES]).predict.demos
    except dspy.LMError as error:
        raise (error.__cause__ if isinstance(error.__cause__, StropError) else error) from None
