"""Take a model's reasoning out of its reply, and leave an answer that only mentions a marker whole."""

import re

MARKERS = (
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "thinking", "thought", "reasoning")),
    *((f"<{maker}:think>", f"</{maker}:think>") for maker in ("seed", "mm")),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
# What some families put around the answer that follows.
WRAPPING = re.compile(
    r"\A\s*<\|(begin_of_solution|START_RESPONSE)\|>|<\|(end_of_solution|END_RESPONSE|return|end)\|>\s*\Z"
)


def without_reasoning(text: str) -> str:
    """What follows the reasoning, whose opening marker may be in the prompt. Nothing, if it never ends."""
    for opening, closing in MARKERS:
        before, closed, after = text.partition(closing)
        opened = text.lstrip().startswith(opening)
        if opened or (closed and opening not in before and not _mentioned(before, after)):
            again = after.lstrip().startswith(opening)
            return without_reasoning(after) if again else WRAPPING.sub("", after).strip()
    return text.strip()


def _mentioned(before: str, after: str) -> bool:
    """Whether a closing marker between these stands in code, in quotes, or as a word of a sentence."""
    in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
    quoted = before.endswith(("'", '"', "(")) and after.startswith(("'", '"', ")"))
    return bool(in_code or quoted or (re.search(r"[\w,:] \Z", before) and not after.startswith("\n")))
