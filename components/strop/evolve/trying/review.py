"""People as the scorer: both answers go to the Compare page, and their blind votes are counted."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from strop.conversations import Output
from strop.evolve.trying.requests import IN_USE, Answered, Asked
from strop.labels import offers
from strop.release import Comparison, Example, Pair
from strop.scoring import EachAlone, Identity, Score
from strop.store import Store

PEOPLE = EachAlone[Asked, Answered](Identity("checks", "a blind review"), lambda *_: Score(0.5))
"""It calls every pair a tie, until a vote says otherwise."""

Turns = Sequence[tuple[Example[Asked], int]]
Pairs = list[Pair[Asked, Answered]]


@dataclass
class Waiting(Exception):
    """The votes so far settle nothing."""

    votes: int
    pairs: int


@dataclass(frozen=True)
class Votes(Comparison[Asked, Answered]):
    """Plays the pairs in the order in which they were first voted on, so a later vote revises no earlier look."""

    ties: dict[int, Pair[Asked, Answered]] = field(default_factory=dict)
    """The examples whose two answers are the same, by their id. They need no vote."""
    voted: deque[Pair[Asked, Answered]] = field(default_factory=deque)
    waiting: Waiting = field(default_factory=lambda: Waiting(0, 0))

    def play(self, turns: Turns) -> tuple[Pairs, list[str]]:
        tied = [self.ties[id(example)] for example, _ in turns if id(example) in self.ties]
        if len(turns) - len(tied) > len(self.voted):
            raise self.waiting
        return tied + [self.voted.popleft() for _ in turns[len(tied) :]], []


def reviewed(
    store: Store, both: Comparison[Asked, Answered], examples: Sequence[Example[Asked]], name: str
) -> tuple[Votes, list[Example[Asked]]]:
    """Have both versions answer every example, and offer the answers. Gives the votes, and those examples."""
    # Votes come in no order of kinds, and a few dozen say little about any one kind.
    pairs, _ = both.play([(replace(example, category=""), 0) for example in examples])
    differing = [pair for pair in pairs if pair.candidate.text != pair.incumbent.text]
    offered = [
        (p.example.prompt, Output(p.candidate.text, f"try {name}"), Output(p.incumbent.text, IN_USE))
        for p in differing
    ]
    offers.offer(store, offered)
    voted = deque(
        replace(differing[i], scores=(won, 1 - won)) for i, won in offers.wins(store, offered).items()
    )
    ties = {id(pair.example): pair for pair in pairs if pair.candidate.text == pair.incumbent.text}
    votes = Votes(
        both.candidate, both.incumbent, PEOPLE, (), 1, ties, voted, Waiting(len(voted), len(differing))
    )
    return votes, [pair.example for pair in pairs]
