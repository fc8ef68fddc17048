"""How many task-model calls each optimiser needs, with the real engines and simulated models.

Small local models reflect too poorly to show this. Here there are eight kinds of task. A text with a kind's rule
passes it 90% of the time, and one without 30%. A reflection adds the rule for a failure that it was shown, or loses
a rule, or only rewords. None is a duplicate or breaks a limit, so strop's constraints save it nothing.
"""

import argparse
import json
import logging
import random
import re
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from statistics import fmean
from typing import Any

from benchmarks.evolve.arms import Arena, Found, by_stock_gepa, by_strop
from benchmarks.evolve.tasks import Task
from benchmarks.workspace import write_results
from strop.behaviour.cases import Case, Validator
from strop.llm.chat import Reply, Request
from strop.release.statistics import estimate
from strop.settings import Settings
from strop.store import key

KINDS, SEEDS, CALLS = 8, 20, 300
WITH_RULE, WITHOUT = 0.9, 0.3
STOCK = "stock dspy.GEPA"
ARMS: dict[str, tuple[Callable[[Arena, int, int], Found], int]] = {
    STOCK: (by_stock_gepa, CALLS),
    "strop": (by_strop, CALLS),
    "strop, half the budget": (by_strop, CALLS // 2),
}


@dataclass(frozen=True)
class Simulated:
    says: Callable[[str, random.Random], str]
    identity: str
    concurrency: int = 1

    def complete(self, request: Request) -> Reply:
        asked = "\n\n".join(message["content"] for message in request.messages)
        return Reply(self.says(asked, random.Random(key(self.identity, asked, request.sample))), "stop", 1, 1)


@dataclass(frozen=True)
class World:
    adds: float
    loses: float
    churn: float
    """The share of tasks whose luck any change of wording draws again."""

    def answer(self, asked: str, chance: random.Random) -> str:
        kind = asked[-1]
        if chance.random() > self.churn:
            chance = random.Random(key(asked.splitlines()[-1]))
        return (
            f"kind{kind}"
            if chance.random() < (WITH_RULE if f"rule{kind}" in asked else WITHOUT)
            else "unsure"
        )

    def reflect(self, asked: str, chance: random.Random) -> str:
        rules, draw = set(re.findall(r"rule(\d)", asked)), chance.random()
        if draw < self.adds and (missing := sorted(set(re.findall(r"Expected kind(\d)", asked)) - rules)):
            rules.add(chance.choice(missing))
        elif draw > 1 - self.loses and rules:
            rules.remove(chance.choice(sorted(rules)))
        text = " ".join([f"Wording {chance.randrange(10**9)}.", *(f"rule{kind}" for kind in sorted(rules))])
        # Both engines get whole rewrites, so that only their searches differ.
        return json.dumps({"text": text}) if "one JSON object" in asked else text

    def arena(self, seed: int) -> Arena:
        validators = [Validator(type="answer_contains", expected=(f"kind{kind}",)) for kind in range(KINDS)]
        cases = [
            Case(id=str(n), prompt=f"Task {seed}.{n}, of kind {n % KINDS}", validator=validators[n % KINDS])
            for n in range(80)
        ]
        random.Random(seed).shuffle(cases)
        settings = Settings().changed(evolve={"similarity": 0})
        models = Simulated(self.answer, f"task {seed}"), Simulated(self.reflect, f"reflection {seed}")
        return Arena(Task("simulated", "Answer.", 8, cases), *models, settings, cases[:48], cases[48:], [])


WORLDS = {
    "good reflection": World(adds=0.5, loses=0.25, churn=0.2),
    "poor reflection": World(adds=0.2, loses=0.5, churn=0.2),
    "noisy answers": World(adds=0.5, loses=0.25, churn=1),
}


def _accuracy(found: Found) -> float:
    """The true pass rate, which is known here and needs no test rows."""
    return fmean(WITH_RULE if f"rule{kind}" in found.text else WITHOUT for kind in range(KINDS))


def _compare(name: str, world: World, seeds: int) -> dict[str, Any]:
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        found = {
            arm: [run(world.arena(s), s, calls) for s in range(seeds)] for arm, (run, calls) in ARMS.items()
        }
    stock, results = [_accuracy(each) for each in found[STOCK]], {}
    print(f"\n{name:24}{'true pass rate':20}{'against stock':22}calls  reflections")
    for arm, own in found.items():
        scores = [_accuracy(each) for each in own]
        accuracy = estimate(scores, bounds=None)
        lead = estimate([mine - theirs for mine, theirs in zip(scores, stock, strict=True)], bounds=None)
        calls, reflections = fmean(each.calls for each in own), fmean(each.reflections for each in own)
        results[arm] = {
            "accuracy": accuracy,
            "against_stock": lead,
            "calls": calls,
            "reflections": reflections,
        }
        print(f"{arm:24}{accuracy.percent():20}{lead.percent(True):22}{calls:5.0f}  {reflections:11.1f}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    seeds = parser.parse_args().seeds
    logging.getLogger("dspy").setLevel(logging.ERROR)
    write_results("evolve-simulation", {name: _compare(name, world, seeds) for name, world in WORLDS.items()})


if __name__ == "__main__":
    main()
