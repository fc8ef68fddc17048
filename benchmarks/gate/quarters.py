"""How often a quarter of nightly and hourly runs ends in a promotion that it should not."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.gate import homes, schedule
from benchmarks.gate.figures import rate, repeated, shown
from benchmarks.gate.homes import Home, Random
from strop.store import Store
from strop_flows.cli.terminal import print_table

World = Callable[[Random], Home]
LEARNING_DAYS = (0, 2, 7, 14, 30, 60)
"""When the simulated challenger is refitted. The test's error does not depend on that."""


def worlds(store: Store) -> dict[str, World]:
    def alone(world: World) -> World:
        return lambda rng: homes.first_model(world(rng))

    def remembering(among: int | None) -> World:
        questions, groups = homes.asked(store, among)
        return partial(homes.recurring, questions=questions, groups=groups)

    return {
        "shuffled labels": homes.shuffled,
        "a model that is no better": homes.equal,
        "recurring questions": remembering(None),
        "one dominant rater": homes.dominant_rater,
        "one narrow agent": homes.narrow_agent,
        "shuffled labels, no champion": alone(homes.shuffled),
        "60 questions with clocks, no champion": alone(remembering(60)),
        "one dominant rater, no champion": alone(homes.dominant_rater),
    }


def quarter(world: World, rng: Random) -> dict[str, bool]:
    home = world(rng)
    nightly, plain = schedule.nightly_promotes(home)
    online = home.champion is not None and schedule.online_proposal(home, LEARNING_DAYS) is not None
    return {"promoted": nightly or online, "online": online, "baseline": plain}


def measure(store: Store, trials: int = 1000) -> dict[str, Any]:
    results = {}
    for name, world in worlds(store).items():
        ends = repeated(name, partial(quarter, world), trials)
        results[name] = {column: rate([end[column] for end in ends]) for column in ends[0]}
    rows = [(name, *map(shown, row.values())) for name, row in results.items()]
    print_table([f"{trials:,} quarters", "promoted", "by the online test", "by a z-test each time"], rows)
    return results
