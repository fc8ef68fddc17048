"""The instructions in use: the part of the logged system messages that the user wrote, and may change."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.conversations import clipped
from strop.errors import InputError
from strop.llm import Chat, holds, system_words, under
from strop.release import assets, texts
from strop.store import Store

RECENT = 40
SHARED = 0.6
"""Words that this share of the recent requests have are instructions, and any others are passages."""
MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
DATE = re.compile(
    rf"\d{{4}}-\d\d-\d\d|\d+[/.]\d+[/.]20\d\d|\b({MONTHS})\b[ \d,a-z]{{0,7}}20\d\d|\b(today is|current (date|time))\b",
    re.IGNORECASE,
)
# Such as "Passages:", "## Context" or "<documents>". It belongs to what follows.
LABEL = re.compile(r"[^\n]{0,40}:|#+ [^\n]*|<\w+>|[-=*`]{3,}")
REMEDY = "Give the old text with --against, and write {name} wherever your application fills something in."


@dataclass(frozen=True)
class Instructions:
    asset: str
    """The text asset that a better version would be proposed for."""
    text: str
    """Empty if the application sends none."""
    champion: int | None = None
    wordings: frozenset[str] = frozenset()
    """Earlier and later versions, which a logged request may hold in its place."""
    always: bool = False
    """Whether they go in front of a request that holds no version of them."""
    live: bool = True
    """False if the endpoint serves another text, so that beating this one proves nothing."""

    def held_by(self, messages: Chat) -> bool:
        """Whether the endpoint would put a new version into this request."""
        return self.always or not self.text or holds(messages, {self.text, *self.wordings})

    def put(self, messages: Chat, text: str) -> list[Any]:
        """The request under `text`, or as it is if it is under some other instructions."""
        return (
            under(messages, text, {self.text, *self.wordings}) if self.held_by(messages) else list(messages)
        )


def served(store: Store, asset: str) -> Instructions | None:
    """An asset's champion or, after a rollback, its starting text. None if it was never approved."""
    lineage, champion = texts.lineage(store, asset), assets.champions(store).get(asset)
    text = texts.champion_text(store, asset) or lineage.starting
    always = texts.always_served(store, asset, lineage)
    return None if text is None else Instructions(asset, text, champion, lineage.wordings(champion), always)


def in_use(
    store: Store,
    requests: Sequence[Chat],
    named: str | None = None,
    new: str | None = "",
    drafts: Sequence[str] = (),
) -> Instructions | None:
    """The `named` text, or the served one, or else what the requests show. The latest request comes first.

    `drafts` are texts that may well be the ones. `new` would replace them; if nothing will, none are looked for.
    """
    asset, recent = store.settings.serve.prompt_asset, requests[:RECENT]
    found = served(store, asset)
    if found and any(map(found.held_by, recent)):
        if named is None or named.split() == found.text.split():
            return found
        earlier = named.split() in [text.split() for text in found.wordings]
        if found.always or earlier or not any(holds(messages, [named]) for messages in recent):
            return replace(found, text=named, live=False)
    if named is None:
        if new is None:
            return None
        sent = (text for text in drafts if any(holds(messages, [text]) for messages in recent))
        named = next(sent, None) or shared_text([*map(system_words, recent)], new)
    return Instructions(asset, named, found.champion if found else None)


def shared_text(systems: Sequence[str], new: str = "") -> str:
    """A stretch that most of these system texts share, without the date: the likest to `new`, or the longest."""
    systems = [system for system in systems if system.strip()] or [""]
    stretches = max((_stretches(each, systems, new) for each in systems[:5]), key=lambda s: sum(map(len, s)))
    if not stretches:
        if not systems[0]:
            return ""
        raise InputError(f"The logged system messages have no instructions in common. {REMEDY}")
    found = max(stretches, key=lambda each: (_likeness(each, new), len(each)))
    others = [line for each in stretches if each != found for line in each.splitlines() if len(line) > 20]
    if any(line in new for line in others):
        raise InputError(f"The logged instructions have changing text in their midst. {REMEDY}")
    if new and len(found) > 3 * len(new) + 1000:
        raise InputError(
            f"The logged system messages share {len(found):,} characters, and the new text has {len(new):,}, so "
            f"some may be passages. They begin “{clipped(found, 60)}”. {REMEDY}"
        )
    return found


def _likeness(first: str, second: str) -> float:
    ours, theirs = set(first.lower().split()), set(second.lower().split())
    return len(ours & theirs) / len(ours | theirs)


def _stretches(system: str, systems: Sequence[str], new: str) -> list[str]:
    runs: list[list[str]] = [[]]
    for line in system.splitlines(keepends=True):
        for piece in re.split(r"(?<=[.!?] )", line) if DATE.search(line) else [line]:
            words = piece.strip()
            shared = sum(words in other for other in systems) >= SHARED * len(systems)
            if shared and (words in new or not DATE.search(words)):
                runs[-1].append(piece)
            else:
                runs.append([])
    for run in runs[:-1]:
        while run and (not (last := run[-1].strip()) or (LABEL.fullmatch(last) and last not in new)):
            run.pop()
    return [text for run in runs if (text := "".join(run).strip())]
