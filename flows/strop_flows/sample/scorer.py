"""The demo's own scorer, as a user would write one."""

import re
from typing import Any

NUMBER = re.compile(r"\d+")


def short_and_exact(messages: list[dict[str, Any]], output: str) -> tuple[bool, str]:
    numbers = set(NUMBER.findall(output))
    if not numbers:
        return False, "It gives no figure."
    if invented := numbers - set(NUMBER.findall(messages[0]["content"])):
        return False, f"The notes do not say {min(invented)}."
    short = re.fullmatch(r"[^.!?]+[.!]", output.strip())
    return bool(short), "" if short else "It goes on past one sentence."
