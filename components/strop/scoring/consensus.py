"""Scorers that need no labels and no further model: agreement among answers, and the LLM's own confidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from strop.errors import InputError
from strop.scoring.agreement import signals
from strop.scoring.scorer import Answer, EachAlone, Identity, Question, Score

NOISE = 0.05


class Agreement:
    identity = Identity("agreement", "agreement")

    def score(self, question: Question, answers: Sequence[Answer]) -> list[Score]:
        found = signals([answer.text for answer in answers], np.zeros(len(answers))).mean(1)
        return [Score(value, NOISE) for value in found.tolist()]


def _confidence(question: Question, answer: Any) -> Score:
    if answer.logprob is None:
        raise InputError(
            "An answer has no log-probability: it was given, or the server sends none. Use another selector."
        )
    return Score(answer.logprob, NOISE)


LOGPROB = EachAlone(Identity("logprob", "logprob"), _confidence)
