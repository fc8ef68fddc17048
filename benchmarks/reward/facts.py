"""The right answer against one with a changed fact. Both are in other words than their passage."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from strop.conversations.records import Prompt
from strop.release.statistics import Estimate, estimate
from strop.reward.model import RewardModel
from strop.store import Store

AROUND = 10
"""Other passages on each side of the one that matters."""


def preferred(store: Store, models: Sequence[RewardModel]) -> Estimate:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()[1:]
    rows, examples = [line.split(" | ") for line in lines], []
    for number, (_, question, *answers) in enumerate(rows):
        passages = [rows[(number + step) % len(rows)][0] for step in range(-AROUND, AROUND + 1)]
        system = "\n\n".join(["Answer from these passages.", *passages])
        prompt = Prompt.of([{"role": "system", "content": system}, {"role": "user", "content": question}])
        examples += [(prompt.text, answer) for answer in answers]
    scores = np.array([model.score(examples, store).values for model in models])
    return estimate((0.5 + 0.5 * np.sign(scores[:, ::2] - scores[:, 1::2])).mean(0))
