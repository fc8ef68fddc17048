"""How far a goal's labels have grown since a reward model was last judged, and whether to try again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from strop.labels import tally
from strop.release import REWARD, Verdict, assets, history
from strop.settings import Settings
from strop.store import Store


@dataclass(frozen=True)
class Growth:
    """Labels are counted by origin, so that a judge's thousands do not hide people's hundred."""

    had: Mapping[str, int]
    new: Mapping[str, int]
    verdict: Verdict | None = None
    """The latest against the present champion."""

    def missing(self, origin: str, settings: Settings) -> int:
        """How many more labels of this origin make a scheduled run try again."""
        return max(wait_after(self.had.get(origin, 0), settings) - self.new[origin], 0)

    def due(self, settings: Settings) -> bool:
        return not self.had or any(not self.missing(origin, settings) for origin in self.new)


def wait_after(labels: int, settings: Settings) -> int:
    """After an attempt on this many labels, how many more the schedule waits for."""
    return max(math.ceil(settings.gate.growth * max(labels, settings.validation.min_labels)), 1)


def stored(store: Store) -> dict[str, int]:
    """What a version and an attempt record, as `stored`, for later growth to be measured from."""
    return {origin: found.labels for origin, found in tally(store).items()}


def growth(store: Store, now: Mapping[str, int]) -> Growth:
    """Since the latest attempt against the present champion, or else since that champion was trained."""
    champion = assets.champion(store, REWARD.name)
    verdict, at = history.last_verdict(store, REWARD.name) or (None, None)
    had = (verdict.notes if verdict else champion.details if champion else {}).get("stored")
    if not had:
        return Growth({}, now)
    # Where old labels expire as new ones come, only their dates show the growth.
    later = tally(
        store, since=at or history.made_at(store, REWARD.name, champion.number if champion else None)
    )
    return Growth(had, {o: max(now[o] - had[o], later[o].labels) for o in now}, verdict)
