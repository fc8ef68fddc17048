"""The owner's scorer: `--by benchmarks/traffic/scorer.py:grade`. It knows only what the request shows."""

import re
from typing import Any

FIGURE = re.compile(r"\d+ (?:pounds|grams|days|months|hours)")


def grade(messages: list[dict[str, Any]], output: str) -> tuple[bool, str]:
    """A question about a product needs a figure, and the figure must be in that product's passage."""
    product = re.search(r"[A-Z][a-z]+ [a-z]+", (messages[-1].get("content") or "").partition(" ")[2])
    lines = [line for m in messages if m["role"] == "system" for line in m["content"].splitlines()]
    passage = " ".join(line for line in lines if product and line.startswith("[") and product[0] in line)
    if not passage:
        return bool(output.strip()), ""
    if not (figures := FIGURE.findall(output)):
        return False, "It does not give the figure that the passage has."
    unknown = set(figures) - set(FIGURE.findall(passage))
    return not unknown, f"The passage does not say {min(unknown)}." if unknown else ""
