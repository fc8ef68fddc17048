"""Small made-up labels that a reward model learns in seconds: careful answers beat careless ones."""

import random
from functools import partial

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels.extraction import extract
from strop.labels.snapshots import take_snapshot
from strop.release import ledger, tracking
from strop.reward.features import FeatureSet
from strop.reward.train import stages
from strop.reward.train.corpus import texts_of, training_corpus
from strop.reward.train.ladder import climb
from strop.reward.train.loop import new_network
from strop.reward.train.planning import Plan

THINGS = "kettle ladder garden violin bicycle lantern carpet window engine blanket hammer mirror basket candle piano"
VERBS = "clean repair store choose paint carry measure replace inspect wrap"
CAREFUL = ["Work slowly and check the", "Read the label before you touch the", "Use a soft cloth on the"]
CARELESS = ["LOL, just KICK the stupid", "WHO CARES, throw out that useless old", "DUNNO, maybe SMASH up the"]
QUICK = {"features": {"sources": ["surface"]}, "train": {"penalties": [3], "members": 2, "epochs": 8}}


def toy_example(number):
    """A prompt, a good answer and a bad one."""
    rng = random.Random(number)
    thing, verb = rng.choice(THINGS.split()), rng.choice(VERBS.split())
    good, bad = (f"{rng.choice(starts)} {thing} when you {verb} it." for starts in (CAREFUL, CARELESS))
    return f"How do I {verb} {thing} number {number}?", good, bad


def toy_records(count=200, start=0):
    examples = map(toy_example, range(start, start + count))
    return [Record(Prompt(prompt), (Output(good), Output(bad)), "a") for prompt, good, bad in examples]


def climbed(store, **rungs):
    """Train on what is stored, without a version or the gate."""
    labels, settings = extract(store), store.settings.train
    plan = Plan(FeatureSet(store.settings.features), **rungs)
    training, validation = (labels[labels["split"] == split] for split in ("train", "validation"))
    corpus, made = training_corpus(store, plan.features, training, texts_of(store, labels))
    return climb(plan, corpus, made, partial(new_network, settings=settings), settings, training, validation)


def train_attempt(store):
    """Train on what is stored and face the gate, without Prefect."""
    snapshot = take_snapshot(store, extract(store))
    with tracking.run(store, "reward") as run_id:
        return stages.gate_version(store, stages.train_version(store, snapshot, run_id), snapshot)


def train_champion(store, **changes):
    """Store toy pairs, and promote a model trained on them; by default on surface features alone."""
    store = store.changed(**QUICK | changes)
    save(store, toy_records())
    attempt = train_attempt(store)
    assert attempt.proposal, attempt.verdict.reason
    ledger.approve(store, attempt.proposal)
    return attempt.version
