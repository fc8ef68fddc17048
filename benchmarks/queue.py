"""Does asking about the pairs that the model is least sure of save labels?

People's recorded votes stand in for the reviewer. Each order buys labels in rounds, the reward model is
trained again after each round, and it is tested on a fold that no order can buy from.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.reward.folds import FOLDS, HUMAN, fold_of, labelled
from benchmarks.workspace import cached_store, write_results
from strop.labels.queue import FLAGGED_SHARE
from strop.labels.table import Labels
from strop.release.statistics import difference, estimate
from strop.reward.features import FeatureSet
from strop.reward.measure import metrics
from strop.reward.train.corpus import Corpus, gather
from strop.reward.train.loop import leads, new_network, train, values
from strop.settings.reward import TrainSettings
from strop_flows.cli.terminal import print_table

VALIDATION = 150
BUDGETS = (50, 100, 200, 400, 800, 1600)
AIMS = (65, 66, 67)

# From each member's lead for a pair, shaped (pair, member), to how much the pair is wanted.
ORDERS: dict[str, Callable[[np.ndarray], np.ndarray] | None] = {
    "random": None,
    "closest scores": lambda gaps: -np.abs(gaps.mean(1)),
    "most disagreement": lambda gaps: gaps.std(1) / np.cosh(gaps.mean(1) / 2) ** 2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds = parser.parse_args().seeds
    with cached_store("queue") as store:
        store = store.changed(features={"preset": "fast"})
        human = labelled(store, HUMAN)
        corpus = gather(store, FeatureSet(store.settings.features), human.texts)
    labels, fold = human.labels, pd.Series(fold_of(human.labels["group_id"]))
    tested = labels.testable()
    scores = {name: np.zeros((len(labels), len(BUDGETS))) for name in ORDERS}
    for held_out in range(FOLDS):
        test = tested[fold[tested.index] == held_out]
        for seed in range(seeds):
            settings = store.settings.train.model_copy(update={"seed": FOLDS * seed + held_out})
            for name in ORDERS:
                curve = _replay(name, corpus, labels[fold != held_out], test, settings)
                scores[name][test.index] += curve / seeds
    _report({name: found[tested.index] for name, found in scores.items()}, tested, seeds)


def _replay(
    order: str,
    corpus: Corpus,
    labels: Labels,
    test: Labels,
    settings: TrainSettings,
) -> np.ndarray:
    """Each test pair's score after each budget. Every order starts from the same shuffle."""
    chance = np.random.default_rng(settings.seed)
    groups = chance.permutation(labels["group_id"].unique())
    by_group = labels.set_index("group_id", drop=False).loc[groups]
    validating = labels["group_id"].isin(by_group["group_id"].iloc[:VALIDATION])
    validation, pool = labels[validating], labels[~validating].sample(frac=1, random_state=chance)
    wanted, network, curve = ORDERS[order], None, []
    bought = pool.iloc[:0]
    for budget in BUDGETS:
        rest, count = pool.drop(bought.index), budget - len(bought)
        if wanted and network:
            drawn = round(count * (1 - FLAGGED_SHARE))
            first, second = (values(network, corpus.vectors, rows) for rows in corpus.rows(rest[drawn:]))
            rest = pd.concat([rest[:drawn], rest[drawn:].iloc[np.argsort(-wanted(first - second))]])
        bought = pd.concat([bought, rest[:count]])
        start = new_network(corpus, bought, settings)
        network = train(start, corpus, bought, validation, settings, np.median(settings.penalties)).network
        curve.append(metrics.correctness(leads(network, corpus, test), test))
    return np.column_stack(curve)


def _labels_needed(curve: np.ndarray, accuracy: float) -> float:
    """Where the curve first reaches it, between the budgets on either side. Infinite if it never does."""
    best = np.maximum.accumulate(curve)
    if accuracy > best[-1]:
        return np.inf
    reached = int(np.argmax(best >= accuracy))
    span = slice(max(reached - 1, 0), reached + 1)
    return float(np.exp(np.interp(accuracy, best[span], np.log(BUDGETS[span]))))


def _needed_with_interval(scores: np.ndarray, groups: np.ndarray, accuracy: float) -> str:
    """The interval comes from drawing the test groups again."""
    _, group = np.unique(groups, return_inverse=True)
    weights = np.random.default_rng(0).poisson(1, (1000, group.max() + 1))[:, group]
    drawn = [_labels_needed(curve, accuracy) for curve in weights @ scores / weights.sum(1, keepdims=True)]
    found = [_labels_needed(scores.mean(0), accuracy), *np.quantile(drawn, [0.025, 0.975], method="nearest")]
    return "{} [{}, {}]".format(*(round(n) if n < np.inf else f">{BUDGETS[-1]}" for n in found))


def _report(scores: dict[str, np.ndarray], tested: pd.DataFrame, seeds: int) -> None:
    groups = tested["group_id"].to_numpy()
    curves = {name: [estimate(column, groups) for column in found.T] for name, found in scores.items()}
    # The first budget is the same random draw for every order.
    later = {name: found[:, 1:].mean(1) for name, found in scores.items()}
    gains = {name: difference(later[name], later["random"], groups) for name in ORDERS if ORDERS[name]}
    needed = {
        aim: [_needed_with_interval(found, groups, aim / 100) for found in scores.values()] for aim in AIMS
    }
    longer = estimate(metrics.correctness(metrics.baselines(tested, tested)[1], tested), groups)
    print(f"Accuracy on {len(tested):,} pairs; the longer output wins {longer.percent()}.")
    rows = [[budget, *(curve[i].percent() for curve in curves.values())] for i, budget in enumerate(BUDGETS)]
    rows.append(["mean lead over random", "", *(gain.percent(signed=True) for gain in gains.values())])
    rows += [[f"labels to reach {aim}", *cells] for aim, cells in needed.items()]
    print_table(["training labels", *ORDERS], rows)
    results = {"seeds": seeds, "budgets": BUDGETS, "curves": curves, "gains": gains, "longer_wins": longer}
    write_results("queue", results | {"labels_needed": needed})


if __name__ == "__main__":
    main()
