"""What stopping early saves and costs, when the truth is known. The comparison and the gate are real."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from strop.conversations import Prompt
from strop.evolve.trying.attempt import LIMIT
from strop.evolve.trying.requests import Answered, Asked
from strop.evolve.trying.review import PEOPLE
from strop.release import Comparison, Example, Pair
from strop.release.verdict import Evidence, Verdict, judge

ALPHA = 0.025
BEFORE = 0.65
SAME = 0.3
"""The share of requests on which the two versions share their luck."""
ASKED = Asked(Prompt(""), (), "")
ANSWER = Answered("", ASKED)
EXAMPLES = [Example(ASKED, Prompt(str(number)), number) for number in range(LIMIT)]


class Drawn(Comparison[Asked, Answered]):
    def __init__(self, scores: np.ndarray) -> None:
        super().__init__(lambda *_: ANSWER, lambda *_: ANSWER, PEOPLE)
        self.scores = scores.tolist()

    def play(
        self, turns: Sequence[tuple[Example[Asked], int]]
    ) -> tuple[list[Pair[Asked, Answered]], list[str]]:
        return [Pair(e, ANSWER, ANSWER, self.scores[e.group], ("", "")) for e, _ in turns], []


def verdicts(gain: float, seed: int) -> tuple[Verdict, Verdict]:
    """On the same scores: by a try, and by one look at all of them."""
    random = np.random.default_rng(seed)
    luck = random.random((LIMIT, 2))
    luck[:, 0] = np.where(random.random(LIMIT) < SAME, luck[:, 1], luck[:, 0])
    scores = 1.0 * (luck < [BEFORE + gain, BEFORE])
    evidence, _ = Drawn(scores).run(EXAMPLES, ALPHA, patient=True)
    return judge(evidence, ALPHA), judge(Evidence(scores[:, 0], scores[:, 1], range(LIMIT)), ALPHA)


def measure(gain: float, trials: int) -> dict[str, Any]:
    early, fixed = zip(*(verdicts(gain, seed) for seed in range(trials)), strict=True)
    wanted = "worse" if gain < 0 else "better"
    return {
        "try": [each.outcome == wanted for each in early],
        "fixed": [each.outcome == wanted for each in fixed],
        "covered": [each.lead.low <= gain <= each.lead.high for each in early],
        "calls": [each.lead.n / LIMIT for each in early],
        "seen": [each.lead.mean for each in early],
    }
