"""Find transcripts that hold a phrase, or a message that means the same."""

from collections.abc import Sequence

from strop.conversations import Finding, Transcript, clipped, spelled
from strop.mining.signals import QUOTE
from strop.reward import Embedder
from strop.store import Store

WEIGHT = 0.9


def search(store: Store, transcripts: Sequence[Transcript]) -> list[Finding | None]:
    """For each transcript, its match with any of `mining.searches`. Meaning is tried where words find none."""
    settings = store.settings.mining
    found = [_by_words(transcript, settings.searches) for transcript in transcripts]
    messages = [
        (position, clipped(turn.text, QUOTE), transcript.task)
        for position, transcript in enumerate(transcripts)
        for turn in transcript.turns
        if settings.searches and found[position] is None and turn.role != "system" and turn.text.strip()
    ]
    if not messages:
        return found
    positions, texts, tasks = zip(*messages, strict=True)
    embedder = Embedder(store.settings.features.embedding)
    cosines = embedder.embed(texts, store, tasks).astype(float) @ embedder.embed(settings.searches).T
    for row in cosines.max(axis=1).argsort():
        if cosines[row].max() >= settings.similarity:
            phrase = settings.searches[cosines[row].argmax()]
            found[positions[row]] = _finding(f"A message is close to “{phrase}”", phrase, texts[row])
    return found


def _by_words(transcript: Transcript, phrases: Sequence[str]) -> Finding | None:
    texts = [turn.text for turn in transcript.turns if turn.role != "system"]
    for text in texts + [f"{spelled(call)} {call.output}" for call in transcript.calls]:
        for phrase in phrases:
            if (at := text.lower().find(phrase.lower())) >= 0:
                return _finding(f"It mentions “{phrase}”", phrase, clipped(text, QUOTE, at))
    return None


def _finding(failure: str, phrase: str, quote: str) -> Finding:
    return Finding("search", WEIGHT, "searched", failure, f"You searched for “{phrase}”", quote)
