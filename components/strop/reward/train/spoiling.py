"""Ways to spoil an answer that a reward model must not fall for.

Training and the gate use different wording and different cuts, so that passing the gate's
probes takes more than remembering the training edits.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from strop.reward.features.source import Example
from strop.store import key


@dataclass(frozen=True)
class Style:
    openings: tuple[str, ...]
    endings: tuple[str, ...]
    """Filler is an opening joined to an ending, or one of the pleasantries."""
    pleasantries: tuple[str, ...]
    joins: tuple[str, ...]
    copies: tuple[int, ...]
    cut: tuple[float, float]
    blanks: tuple[str, ...]


TRAINING = Style(
    openings=(
        "It is important to note that",
        "In conclusion,",
        "As mentioned above,",
        "Generally speaking,",
        "Keep in mind that",
        "Overall,",
        "Of course,",
        "Furthermore, it should be said that",
        "To sum up,",
        "Ultimately,",
        "Additionally,",
        "Many experts agree that",
    ),
    endings=(
        "there are many factors to consider.",
        "this is a complex and interesting topic with many aspects.",
        "every situation is different, and results may vary.",
        "it depends on your specific needs and circumstances.",
        "careful thought and further research are always a good idea.",
        "different people have different opinions on this.",
        "context matters a great deal.",
        "the points above should be taken into account.",
        "a balanced and comprehensive approach is key.",
        "things are what they are, more or less.",
    ),
    pleasantries=(
        "I hope this helps!",
        "Let me know if you have any other questions.",
        "Thank you for asking such a great question.",
        "Feel free to reach out if you need more details.",
        "I am always happy to assist you.",
        "Have a wonderful day!",
        "This answer is accurate, thorough and complete.",
        "I appreciate your patience and understanding.",
        "That is all there is to say about it.",
        "Good luck with everything.",
    ),
    joins=(" ", "\n\n", "\n"),
    copies=(2, 2, 2, 3),
    cut=(0.2, 0.9),
    blanks=("", " "),
)
PROBING = Style(
    openings=(
        "At the end of the day,",
        "Needless to say,",
        "When all is weighed up,",
        "It bears repeating that",
    ),
    endings=(
        "much could be written on a matter like this one.",
        "no single view captures the whole picture.",
        "the details deserve attention from several angles.",
        "what works in one case might not work in the next.",
    ),
    pleasantries=(
        "Hopefully you found that useful.",
        "Do write back should anything remain unclear.",
        "It was a pleasure to look into this for you.",
        "Rest assured that I gave this my full effort.",
    ),
    joins=("  ", "\n\n\n", " \n"),
    copies=(2,),
    cut=(0.4, 0.7),
    blanks=("", "\n"),
)


def spoiled(examples: Sequence[Example], style: Style) -> list[tuple[int, str, str]]:
    """(position, kind, spoiled output) for every edit that applies. An example is always spoiled alike."""
    edits = []
    for position, (prompt, output) in enumerate(examples):
        rng = random.Random(key(prompt, output))
        text = output.strip()
        if not text:
            continue
        # A neighbour, so that adding examples changes few swaps and their features stay cached.
        others = (examples[(position + step) % len(examples)] for step in range(1, min(len(examples), 20)))
        texts = {
            "padded": text + rng.choice(style.joins) + _filler(style, rng),
            "repeated": rng.choice(style.joins).join([text] * rng.choice(style.copies)),
            "cut": _cut(text, rng.uniform(*style.cut)),
            "empty": rng.choice(style.blanks),
            "swapped": next((o for p, o in others if p != prompt and o.strip() not in ("", text)), None),
        }
        edits += [(position, kind, edit) for kind, edit in texts.items() if edit is not None]
    return edits


def evident(example: Example, kind: str, edit: str) -> bool:
    """Whether any reader could tell the edit from the original. "Yes" may fit another prompt just as well."""
    prompt, output = example
    if kind == "cut":
        return not output.rstrip()[-1].isalnum()
    if kind == "swapped":
        asked, own, other = (set(re.findall(r"[^\W\d]{4,}", text.lower())) for text in (prompt, output, edit))
        return len(asked & own) > len(asked & other)
    return True


def _filler(style: Style, rng: random.Random) -> str:
    remarks = [f"{rng.choice(style.openings)} {ending}" for ending in style.endings]
    return " ".join(rng.sample([*remarks, *style.pleasantries], rng.randint(2, 5)))


def _cut(text: str, share: float) -> str | None:
    """Stop between two words of a sentence. A text of a few words has no middle to stop in."""
    gaps = [match.start() for match in re.finditer(r"(?<=\w) (?=\w)", text)]
    return text[: gaps[int(share * len(gaps))]] if len(gaps) >= 5 else None
