"""Whether an answer holds the sum that was asked for."""

import re
from typing import Any


def grade(messages: list[dict[str, Any]], output: str) -> bool:
    return str(sum(map(int, re.findall(r"\d+", messages[-1]["content"])))) in re.findall(r"\d+", output)
