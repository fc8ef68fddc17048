"""A user's correction is a preference: the answer that they then accepted, over the one that they corrected."""

import re
from collections.abc import Iterator

from strop.conversations import Output, Prompt, Record, Transcript
from strop.mining.signals import follow_ups, holds_its_ground
from strop.mining.wording import ADMISSION, CORRECTION, DISPLEASURE


def corrected_pairs(transcript: Transcript) -> Iterator[Record]:
    """They are inferred, not given, so they train and are never evidence for the gate."""
    turns = transcript.turns
    asked = [position for position, _ in follow_ups(transcript)]
    for at, following in zip(asked, [*asked[1:], len(turns)], strict=False):
        wrong, right = turns[at - 1], turns[following - 1]
        reaction = "".join(turn.text for turn in turns[following : following + 1])
        answered = all(turn.role == "assistant" and not turn.calls for turn in (wrong, right))
        if not answered or not CORRECTION.search(turns[at].text) or holds_its_ground(transcript, at):
            continue
        if CORRECTION.search(reaction) or DISPLEASURE.search(reaction):
            continue
        outputs = _without_apology(right.text), wrong.text.strip()
        question = max((i for i in range(at - 1) if turns[i].role == "user"), default=None)
        if question is not None and all(outputs) and outputs[0] != outputs[1]:
            context = [{"role": t.role, "content": t.text} for t in turns[: question + 1] if t.text.strip()]
            prompt = Prompt.of(context, group=f"transcript {transcript.task}")
            yield Record(prompt, tuple(map(Output, outputs)), "a", evidence=False, source="correction")


def _without_apology(answer: str) -> str:
    """Left in, it would teach the reward model that apologies win."""
    while opening := re.match(r"\s*[^.!,:\n]*[.!,:\n]", answer):
        if not (ADMISSION.search(opening[0]) or re.search(r"\b(sorry|apolog\w+)\b", opening[0], re.I)):
            break
        answer = answer[opening.end() :]
    return answer.strip()
