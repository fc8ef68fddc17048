"""How many of RAGTruth's thumbs a first proposal takes."""

import json
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.gate import homes, schedule, split_rule
from benchmarks.gate.figures import rate, repeated, shown
from benchmarks.gate.homes import Home, Random
from benchmarks.workspace import cached_store, data
from strop.conversations import Output, Prompt, Record, save
from strop.labels import extract, take_snapshot
from strop.release import judge, tracking
from strop.reward import FeatureSet, stages, stored_model
from strop.reward.measure.evidence import stored_leads
from strop.reward.network import Standardise
from strop.store import Store
from strop_flows.cli.terminal import print_table

THUMBS = 200
SIZES = (100, 150, 200, 300, 439, 600, 900, 1300, 1800, 2600)
CURVE_DRAWS, COMPONENTS = 50, 48
RULES = ("every label, by folds", "the test split")
Answered = tuple[Prompt, Sequence[Output]]


def answered() -> list[Answered]:
    rows = map(json.loads, data("candidates/ragtruth.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        (Prompt.of(row["prompt"]), [Output(c["text"], thumb=bool(c["score"])) for c in row["candidates"]])
        for row in rows
    ]


def real_draw(store: Store, prompts: Sequence[Answered], rng: Random) -> list[Any]:
    """What `strop run` makes of one thumb on each of 200 prompts, and what the other rule makes of its model."""
    store = store.changed(goal=secrets.token_hex(4))
    drawn = (prompts[number] for number in rng.choice(len(prompts), THUMBS, replace=False))
    save(store, [Record(prompt, (outputs[rng.integers(len(outputs))],)) for prompt, outputs in drawn])
    snapshot = take_snapshot(store, extract(store))
    with tracking.run(store, "reward") as run_id:
        version = stages.train_version(store, snapshot, run_id)
        verdict = stages.gate_version(store, version, snapshot).verdict
    test = snapshot.split("test")
    leads = stored_leads(store, stored_model(store, version.number), test)
    by_split = split_rule.first_model_passes(leads, test, snapshot.split("train"))
    return [verdict.outcome == "better", by_split, verdict.reason]


def components(store: Store, prompts: Sequence[Answered]) -> np.ndarray:
    """The main directions of the answers' features, in the file's order. No label has a part in them."""
    examples = [(prompt.text, output.text) for prompt, outputs in prompts for output in outputs]
    vectors = FeatureSet(store.settings.features).vectors(examples, store)
    raw, standardise = torch.tensor(vectors.output).float(), Standardise(vectors.output.shape[1])
    standardise.fit(raw, [b.output_columns for b in vectors.blocks], [b.weight for b in vectors.blocks])
    found = standardise(raw).numpy()
    directions = np.linalg.eigh(found.T @ found)[1][:, -COMPONENTS:]
    return found @ directions


def curve_draw(prompts: Sequence[Answered], features: np.ndarray, rng: Random) -> list[list[bool]]:
    """Whether each rule passes at each size. Once every prompt has a thumb, its other answers get theirs."""
    sizes = [len(outputs) for _, outputs in prompts]
    prompt, turn = (
        np.repeat(rng.permutation(len(sizes)), sizes),
        np.concatenate([rng.permutation(n) for n in sizes]),
    )
    order, every = np.lexsort((prompt, turn)), [output for _, outputs in prompts for output in outputs]
    outputs = [every[row] for row in order]
    target, lengths = np.array([(output.thumb, len(output.text)) for output in outputs]).T
    home = Home(homes.table(rng, target, prompt[order], first_length=lengths), features[order])
    passes = []
    for size in SIZES:
        training, test = (
            part[part["split"] == name] for part in [home.labels[:size]] for name in ("train", "test")
        )
        leads = schedule.logistic(
            home.features[training.index], target[training.index], home.features[test.index]
        )
        verdict = judge(schedule.weighed(home, schedule.fold_leads(home, size), 1))
        passes.append([verdict.outcome == "better", split_rule.first_model_passes(leads, test, training)])
    return passes


def labels_for(shares: np.ndarray, wanted: float = 0.8) -> float | None:
    """Where the curve crosses `wanted`. None if that is beyond the largest size."""
    rising = np.maximum.accumulate(shares)
    return float(np.exp(np.interp(wanted, rising, np.log(SIZES)))) if rising[-1] >= wanted else None


def measure(_: Store, trials: int = 20) -> dict[str, Any]:
    prompts = answered()
    with cached_store("gate-thumbs") as store:
        store = store.changed(features={"preset": "fast"})
        curve = np.array(
            repeated("curve", partial(curve_draw, prompts, components(store, prompts)), CURVE_DRAWS)
        )
        draws = repeated("first verdict", partial(real_draw, store, prompts), trials)
    real = {rule: rate([draw[side] for draw in draws]) for side, rule in enumerate(RULES)}
    shares = dict(zip(RULES, curve.mean(0).T, strict=True))
    needed = {rule: labels_for(own) for rule, own in shares.items()}
    print_table(
        ["evidence", f"proposals in {trials} draws of {THUMBS}"], [(r, shown(real[r])) for r in RULES]
    )
    print_table(
        ["by regression", *map(str, SIZES), "thumbs for 80%"],
        [(r, *(f"{s:.0%}" for s in shares[r]), f"{needed[r]:.0f}" if needed[r] else "more") for r in RULES],
    )
    return {"real": real, "curve": {rule: own.tolist() for rule, own in shares.items()}, "needed": needed}
