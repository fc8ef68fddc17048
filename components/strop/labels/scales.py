"""What a score is out of. A goal has one scale for each origin, and a file with another is asked about."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from strop.errors import InputError
from strop.store import Connection

# The outermost hundredths are left out, so that one mistyped score does not stretch the scale.
ENDS = (0.01, 0.99)


class Scale(NamedTuple):
    worst: float
    best: float

    def __str__(self) -> str:
        return f"{self.worst:g} to {self.best:g}"

    def share(self, score: float) -> float:
        """0 for the worst, and 1 for the best."""
        return (score - self.worst) / (self.best - self.worst) if self.best != self.worst else 0.5

    def holds(self, other: "Scale") -> bool:
        return self.worst <= other.worst and other.best <= self.best


STARS = Scale(1, 5)
USUAL = tuple(Scale(*ends) for ends in ((0, 1), (-1, 1), (1, 5), (0, 4), (0, 5), (1, 10), (0, 10), (0, 100)))


def usual(seen: Scale) -> Scale:
    """The narrowest usual scale that holds these scores, or else their own range."""
    return next((scale for scale in USUAL if scale.holds(seen)), seen)


def stored_scales(connection: Connection, goal_id: int) -> dict[tuple[str, str], Scale]:
    """By origin and source, the source with most scores first."""
    rows = connection.execute(
        """select origin, source, coalesce(scales -> origin, to_jsonb(ends)) as ends, scales ? origin as known
           from (select origin, r.source, max(r.import_id) as id, count(*),
                        percentile_disc(%s::float8[]) within group (order by value) as ends
                 from ratings r join outputs o on o.id = output_id join prompts p on p.id = prompt_id
                 where kind = 'score' and goal_id = %s group by origin, r.source) scored
           left join imports using (id) order by count desc, source""",
        [list(ENDS), goal_id],
        prepare=False,
    )
    found = {}
    for row in rows:
        ends = STARS if row["source"] == "feedback" else Scale(*map(float, row["ends"]))
        found[row["origin"], row["source"]] = ends if row["known"] else usual(ends)
    return found


def earlier_scales(connection: Connection, goal_id: int) -> dict[str, list[Scale]]:
    """By origin, the scales that files have had in this goal."""
    found = defaultdict(list)
    sql = "select scales from imports where goal_id = %s and not undone order by id"
    for row in connection.execute(sql, [goal_id]):
        for origin, ends in row["scales"].items():
            found[origin].append(Scale(*ends))
    for (origin, source), scale in stored_scales(connection, goal_id).items():
        if source != "feedback":
            found[origin].append(scale)
    return found


class Scales:
    """The scales of one import's scores, by origin."""

    def __init__(self, earlier: Mapping[str, list[Scale]], stated: Scale | None) -> None:
        self.earlier, self.stated = earlier, stated
        self.chosen: dict[str, Scale] = {}
        self.unchecked: dict[tuple[str, str], Counter[float]] = defaultdict(Counter)

    def stored(self, score: float, origin: str, file: str) -> float:
        """The score on the goal's scale. Without a stated scale it is taken to be on that, until `check`."""
        if self.stated is None:
            self.unchecked[file, origin][float(f"{score:.3g}")] += 1
            return score
        if origin not in self.chosen:
            own, earlier = Scale(*sorted(self.stated)), self.earlier.get(origin, ())
            self.chosen[origin] = (
                own if own in earlier else next((s for s in earlier if s.best > s.worst), own)
            )
        scale = self.chosen[origin]
        if scale == self.stated:
            return score
        return round(scale.worst + self.stated.share(score) * (scale.best - scale.worst), 9)

    def check(self) -> None:
        """Settle the scale of the scores so far."""
        for (file, origin), counts in self.unchecked.items():
            seen = _ends(counts)
            known = (
                [self.chosen[origin]] if origin in self.chosen else self.earlier.get(origin) or [usual(seen)]
            )
            if not (scale := next((scale for scale in known if _alike(seen, scale)), None)):
                own = usual(seen)
                raise InputError(
                    f"{file}: its scores run from {seen}, and the goal's other scores are on a scale of {known[0]}. "
                    f"Import it by itself, with its worst score and its best: --scale={own.worst:g}..{own.best:g} "
                    f"if it has a scale of its own, or --scale={known[0].worst:g}..{known[0].best:g} if it is the same."
                )
            self.chosen[origin] = scale
        self.unchecked.clear()


def _ends(counts: Counter[float]) -> Scale:
    values = sorted(counts)
    below = list(zip(values, accumulate(counts[value] for value in values), strict=True))
    return Scale(*(next(value for value, n in below if n >= end * counts.total()) for end in ENDS))


def _alike(seen: Scale, scale: Scale) -> bool:
    own = usual(seen)
    if own not in USUAL and scale not in USUAL:
        return seen.worst <= scale.best and scale.worst <= seen.best
    if scale.holds(seen):
        # Scores that never pass 1, 5 or 10 may be out of that. A scale such as 1-7 or 0-3 was stated.
        return seen == (1, 1) or own.best >= scale.best or (scale.best < 10 and own.best > 1)
    return own.best == scale.best and seen.worst >= 0 and scale.best > 1
