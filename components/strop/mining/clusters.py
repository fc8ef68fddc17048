"""Group failures that share a category and a cause."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from strop.conversations import Failure

ALIKE = 0.7


@dataclass(frozen=True)
class Cluster:
    category: str
    root_cause: str
    failures: tuple[Failure, ...]
    """The most suspect first."""


def cluster(failures: Sequence[Failure]) -> list[Cluster]:
    """Largest first. Each failure joins the first cluster whose leading cause has most of the same words."""
    members: dict[tuple[str, frozenset[str]], list[Failure]] = defaultdict(list)
    for failure in sorted(failures, key=lambda f: -f.score):
        # Ids and amounts differ between instances of one mistake.
        words = frozenset(re.findall(r"\b[^\W\d]+\b", failure.root_cause.lower()))
        near = (
            (category, leader)
            for category, leader in members
            if category == failure.category and len(words & leader) >= ALIKE * len(words | leader)
        )
        members[next(near, (failure.category, words))].append(failure)
    clusters = [Cluster(group[0].category, group[0].root_cause, tuple(group)) for group in members.values()]
    return sorted(clusters, key=lambda found: -len(found.failures))
