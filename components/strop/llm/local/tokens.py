"""From texts to the tokens that a model in this process reads."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from strop.llm.local.weights import device

DAY = date(2024, 7, 26)
TODAY = re.compile(r"""strftime_now\((['"])(.*?)\1\)""")


def undated(tokenizer: Any, turns: Sequence[dict[str, str]]) -> str:
    """The turns in the model's chat template. Some write today's date, which would change features overnight."""
    template = TODAY.sub(lambda found: repr(DAY.strftime(found[2])), tokenizer.get_chat_template())
    return tokenizer.apply_chat_template(turns, tokenize=False, chat_template=template)


def batches(lengths: Sequence[int], budget: int | None = None) -> Iterator[list[int]]:
    """Positions, longest first, so that a batch's texts are alike in length and little is padding."""
    budget = (1024 if device() == "cpu" else 16384) if budget is None else budget
    ordered, start = sorted(range(len(lengths)), key=lambda i: -lengths[i]), 0
    while start < len(ordered):
        stop = start + max(1, budget // max(lengths[ordered[start]], 1))
        yield ordered[start:stop]
        start = stop


def inert(tokenizer: Any, text: str) -> str:
    """A zero-width space keeps a control token in someone's text from ending their turn."""
    for token in tokenizer.all_special_tokens:
        text = text.replace(token, f"{token[0]}\u200b{token[1:]}")
    return text
