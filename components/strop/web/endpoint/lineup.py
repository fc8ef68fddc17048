"""The versions being served, held in memory so that answering never waits for Postgres."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from strop.conversations import DATABASE_WAIT, Assignment
from strop.errors import ServiceError, StropError
from strop.llm import holds, under
from strop.release import POLICY, REWARD, Files, assets, texts, trials
from strop.settings import Settings
from strop.sharpen import stored_policy
from strop.store import Store, key

if TYPE_CHECKING:
    from strop.reward import RewardModel

STANDINGS = """select name, champions, latest.id as promotion, at as promoted_at,
                      (select coalesce(sum((details ->> 'reworded')::int), 0) from versions
                       where asset_id = assets.id and kind = 'text') as reworded
               from assets left join lateral (
                   select id, at, event from ledger
                   where asset_id = assets.id and event in ('promotion', 'rollback') order by id desc limit 1
               ) latest on event = 'promotion'
               where goal_id = %s and champion is not null
                 and (kind <> 'text' and name in ('reward', 'policy') or kind = 'text' and name = %s)"""


@dataclass(frozen=True)
class Succession:
    champions: list[int]
    """Oldest first. A version that was rolled back is not among them."""
    promotion: int | None
    """The ledger entry that made the champion, unless a rollback did."""
    promoted_at: datetime | None
    reworded: int = 0
    """How often a deletion has changed the text of one of its versions."""
    share: float = 0.0
    """Of conversations that stay on the predecessor during its trial."""


@dataclass(frozen=True)
class Reward:
    """A reward model's files. Torch loads only when one is first used, so an idle server stays small."""

    number: int
    files: Files = field(repr=False)
    settings: Settings = field(repr=False)

    @cached_property
    def model(self) -> "RewardModel":
        from strop.reward import RewardModel

        return RewardModel.from_files(self.files, self.number, self.settings)


@dataclass(frozen=True)
class Lineup:
    standings: dict[str, Succession] = field(default_factory=dict)
    loaded: dict[tuple[str, int], Any] = field(default_factory=dict)
    problems: dict[tuple[str, int], str] = field(default_factory=dict)
    """Why a version could not be loaded."""
    prompt: str = ""
    """The name of the served system prompt."""
    lineage: texts.Lineage = field(default_factory=texts.Lineage)
    always: bool = False
    """Whether it also goes in front of a request that holds no version of it."""

    @property
    def champions(self) -> dict[str, int]:
        return {name: standing.champions[-1] for name, standing in self.standings.items()}

    def get(self, name: str | None, versions: dict[str, int]) -> Any:
        """The Reward, Policy or text that `versions` names, or None if it names none."""
        if name is None or name not in versions:
            return None
        if problem := self.problems.get((name, versions[name])):
            raise ServiceError(problem)
        return self.loaded[name, versions[name]]

    def reaches(self, version: int | None, messages: Sequence[Any]) -> bool:
        return self.always or holds(messages, self.lineage.wordings(version))

    def instructed(self, versions: dict[str, int], messages: list[Any]) -> list[Any]:
        """The messages under the system prompt that `versions` names or, if none, the text that it replaced."""
        text, version = self.get(self.prompt, versions) or self.lineage.starting, versions.get(self.prompt)
        if text is None or not self.reaches(version, messages):
            return messages
        return under(messages, text, self.lineage.wordings(version))


def refreshed(store: Store, old: Lineup) -> Lineup:
    """What Postgres says now. Versions that `old` holds are not read again."""
    prompt = store.settings.serve.prompt_asset
    with store.transaction(DATABASE_WAIT) as connection:
        rows = connection.execute(STANDINGS, [store.goal_id, prompt]).fetchall()
    standings = {row.pop("name"): Succession(**row) for row in rows}
    if any(
        name in old.standings and old.standings[name].reworded != now.reworded
        for name, now in standings.items()
    ):
        old = Lineup()
    for name, now in standings.items():
        if (known := old.standings.get(name)) and known.promotion == now.promotion:
            standings[name] = replace(now, share=known.share)
        elif now.promotion and now.promoted_at and name != REWARD.name:
            standings[name] = replace(now, share=trials.share(store, now.promotion, now.promoted_at))
    lineage = texts.lineage(store, prompt, old.lineage)
    new = Lineup(
        standings, prompt=prompt, lineage=lineage, always=texts.always_served(store, prompt, lineage)
    )
    for name, standing in new.standings.items():
        # A conversation may have begun under any text that still stands.
        for number in standing.champions[{REWARD.name: -1, POLICY.name: -2}.get(name, 0) :]:
            wanted = (name, number)
            try:
                new.loaded[wanted] = old.loaded[wanted] if wanted in old.loaded else _load(store, *wanted)
            except StropError as error:
                new.problems[wanted] = str(error)
    return new


def assign(
    store: Store, lineup: Lineup, conversation: str, previous: Assignment | None, messages: Sequence[Any] = ()
) -> Assignment:
    """The versions for a conversation's next answer: the champions, unless a trial or its past says otherwise."""
    versions: dict[str, int | None] = {}
    arms: dict[str, dict[str, Any]] = {}
    for name, standing in lineup.standings.items():
        predecessor, champion = [None, *standing.champions][-2:]
        if name == lineup.prompt and not lineup.reaches(champion, messages):
            continue
        versions[name] = champion
        age = time.time() - (standing.promoted_at.timestamp() if standing.promoted_at else 0)
        if name == lineup.prompt and previous and previous.versions.get(name) in (None, *standing.champions):
            versions[name] = previous.versions.get(name)
            if name in previous.arms:
                arms[name] = previous.arms[name]
        elif standing.share and age < store.settings.serve.trial_days * 86_400:
            # A hash is as good as a draw, and gives every turn of the conversation the same arm.
            held_back = key(standing.promotion, conversation) % 10_000 < standing.share * 10_000
            versions[name] = predecessor if held_back else champion
            arm = "predecessor" if held_back else "champion"
            arms[name] = {"promotion": standing.promotion, "arm": arm, "share": standing.share}
    return Assignment(conversation, {name: n for name, n in versions.items() if n is not None}, arms)


def _load(store: Store, name: str, number: int) -> Any:
    if name == POLICY.name:
        return stored_policy(store, number)
    version = assets.version(store, name, number)
    if name == REWARD.name:
        return Reward(number, assets.read_files(store, version), store.settings)
    return texts.version_text(store, version)
