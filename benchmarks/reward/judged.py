"""PandaLM's pairs alone, with each rung of the ladder, and with GPT-3.5's recorded verdicts as the judge."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.reward import facts
from benchmarks.reward.accuracy import Table, row
from benchmarks.reward.folds import climbs, labelled, plan_for
from benchmarks.workspace import data
from strop.conversations.records import Prompt
from strop.reward.measure.evaluation import label_leads
from strop.reward.rungs import Contest, LargeReader
from strop.reward.train.corpus import contests
from strop.reward.train.ladder import Climbed, with_rungs
from strop.store import Store

FILE = "judged/pandalm.jsonl"


@dataclass
class Replayed:
    verdicts: dict[Contest, float]
    name: str = "judge"
    asked: set[Contest] = field(default_factory=set)

    def of(self, contests: Sequence[Contest], cache: Store | None) -> np.ndarray:
        self.asked.update(contests)
        return np.array([self.verdicts.get(contest, np.nan) for contest in contests])

    def saved(self) -> dict[str, Any]:
        return {}


def recorded(shuffled: bool = False) -> Replayed:
    """`shuffled` gives each pair another pair's verdict: a judge that is as sure, and knows nothing."""
    rows = [json.loads(line) for line in data(FILE).read_text(encoding="utf-8").splitlines()]
    said = [{"a": 1.0, "b": -1.0, "tie": 0.0}.get(row["judges"]["gpt-3.5-turbo"], np.nan) for row in rows]
    if shuffled:
        random.Random(0).shuffle(said)
    verdicts: dict[Contest, float] = {}
    for found, verdict in zip(rows, said, strict=True):
        prompt, a, b = Prompt.of(found["prompt"]).text, found["output_a"], found["output_b"]
        verdicts |= {Contest(prompt, a, b): verdict, Contest(prompt, b, a): -verdict}
    return Replayed(verdicts)


def measure(store: Store) -> dict[str, Table]:
    found = labelled(store, ["preferences/pandalm.jsonl"])
    plan, folds = plan_for(store, found), list(found.folds())
    bases = climbs(store, found, replace(plan, large=None))
    tests = [test.testable() for *_, test in folds]
    test = pd.concat(tests)
    length = (test["first_length"] - test["second_length"]).to_numpy()
    table: Table = {
        "longer wins": row(length, length, test),
        "GPT-3.5 on every pair": row(
            np.nan_to_num(recorded().of(contests(test, found.texts), None)), length, test
        ),
    }
    ladders = {
        "strop, no costly rung": replace(plan, large=None),
        "strop, no judge": plan,
        "strop with GPT-3.5": replace(plan, judge=recorded()),
        "strop with GPT-3.5, no large reader": replace(plan, large=None, judge=recorded()),
        "strop with a judge that guesses": replace(plan, judge=recorded(shuffled=True)),
    }
    for name, own in ladders.items():
        climbed: list[Climbed] = [
            with_rungs(own, base, *fold[:2]) for base, fold in zip(bases, folds, strict=True)
        ]
        judge = own.judge if isinstance(own.judge, Replayed) else Replayed({})
        judge.asked.clear()
        leads = [
            label_leads(c.model, part, found.texts, store) for c, part in zip(climbed, tests, strict=True)
        ]
        opinions = [rung.opinion for c in climbed for rung in c.model.rungs]
        table[name] = row(np.concatenate(leads), length, test) | {
            "folds with the large reader": sum(isinstance(opinion, LargeReader) for opinion in opinions),
            "with the judge": sum(opinion is judge for opinion in opinions),
            "share judged": len(judge.asked) / len(test),
        }
    models = [base.model for base in bases]
    return {
        "PandaLM": table,
        "Trained on PandaLM": {"strop": {"changed fact": facts.preferred(store, models)}},
    }
