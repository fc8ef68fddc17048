"""One look of online learning: score the new labels, learn from them, and propose a challenger that is surely ahead."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strop.labels import NO_RIVAL, Labels, extract, take_snapshot
from strop.release import REWARD, Attempt, Estimate, Evidence, Version, assets, gate, judge, ledger, tracking
from strop.reward.loading import stored_model
from strop.reward.measure import evidence, unseen
from strop.reward.model import RewardModel
from strop.reward.online import correction, race
from strop.reward.train import stages
from strop.reward.train.corpus import SPOILED_ORIGINALS, gather, liked, texts_of, training_corpus
from strop.store import Store

# After a large import, the rest waits for later looks.
GROUPS_PER_LOOK = 2000
OLDER_LABELS = 2000
SLOTS = ["first", "second"]
SCORES = [*SLOTS, "group_id", "target", "candidate", "incumbent"]


@dataclass(frozen=True)
class Look:
    note: str
    new_labels: int = 0
    lead: Estimate | None = None
    evidence: float | None = None
    threshold: float | None = None
    """The evidence at which the challenger is surely ahead."""
    attempt: Attempt | None = None


def look(store: Store) -> Look:
    with store.exclusive(f"online learning of {store.goal_id}"):
        champion = assets.champion(store, REWARD.name)
        if champion is None:
            return Look("There is no reward model in use to challenge. `strop run` trains the first.")
        return _look(store.changed(extract={"agent": None, "limit": None}), champion)


def _look(store: Store, version: Version) -> Look:
    every = extract(store)
    every = every[every["first"] != every["second"]].sort_values(
        ["labelled_at", "group_id"], ignore_index=True
    )
    earlier = _entered(store, gate.running_tests(store, REWARD.name, version.number))
    had = unseen.snapshot_labels(store, version)
    fresh = every[~_among(every, had)]
    # A group is evidence once, and only if the champion never met it.
    waiting = fresh[
        race.testing_rows(fresh)
        & ~fresh["group_id"].isin({*earlier["group_id"], *unseen.learned(store, version)})
    ]
    if waiting.empty:
        return Look("No new label can test a challenger.")
    champion = stored_model(store, version.number)
    champion.check_features()
    new = fresh["group_id"].isin(waiting["group_id"].unique()[:GROUPS_PER_LOOK])
    past = fresh[~fresh["group_id"].isin(waiting["group_id"])].tail(2 * correction.WINDOW)
    labels, terms = _read(store, champion, fresh[new | fresh.index.isin(past.index)])
    spoiled = _spoiled(store, champion, every[_among(every, had) & (every["split"] == "train")])
    scored = race.scored_in_turn(labels, terms, spoiled, new[labels.index].to_numpy())
    if scored.empty:
        return Look("The new labels' features could not be made. `strop doctor` checks the embedder.")
    test = gate.running_test(store, REWARD.name, version.number)
    _enter(store, test, scored)
    entered = _entered(store, [test.id]).merge(every.drop(columns=["group_id", "target"]), on=SLOTS)
    found, recent = race.standing(Labels(entered), f"version {version.number}")
    test = replace(test, labels=len(entered), wealth=found.wealth or 0)
    test = replace(test, run_id=_chart(store, test, version, found))
    gate.update_test(store, test)
    verdict = judge(found, test.alpha)
    result = Look(
        "The challenger is not surely ahead.", len(scored), verdict.lead, found.wealth, 1 / test.alpha
    )
    if verdict.outcome != "better":
        return result
    if any(proposal.kind == "reward" for proposal in ledger.pending(store)):
        return replace(result, note="The challenger is ahead, and waits until the open proposal is decided.")
    if not race.may_ask_again(test.labels, test.held_at, store.settings.gate):
        return replace(result, note="The challenger is ahead, and is held back until there are more labels.")

    challenger = correction.applied(
        champion, race.sides(labels, terms, spoiled, np.ones(len(labels), bool))[0]
    )
    found = _guarded(store, found, recent, every, challenger, champion)
    if (verdict := judge(found, test.alpha)).outcome != "better":
        gate.update_test(store, replace(test, held_at=test.labels))
        return replace(
            result, note=f"The challenger is ahead on new labels, and is held back. {verdict.advice}"
        )
    details = {
        "advice": "",
        "taste_since": recent["labelled_at"].min().isoformat(),
        "parent": version.details.get("parent"),
    }
    with tracking.run(store, "challenger") as run_id:
        proposed = stages.register(store, challenger, take_snapshot(store, every), run_id, details)
    attempt = gate.submit(store, proposed, version.number, found)
    return replace(result, note=attempt.verdict.advice, attempt=attempt)


def _read(store: Store, champion: RewardModel, labels: Labels) -> tuple[Labels, correction.Terms]:
    """The labels whose features can be made, and their terms."""
    corpus = gather(store, champion.features, texts_of(store, labels))
    terms, readable = (
        correction.terms_of(champion, corpus, labels),
        ~labels.involves(corpus.unread()).to_numpy(),
    )
    return labels[readable], terms[readable]


def _spoiled(store: Store, champion: RewardModel, training: Labels) -> correction.Terms:
    """The made-up pairs that the champion trained on, whose features are therefore cached."""
    originals = liked(training, SPOILED_ORIGINALS).assign(second=NO_RIVAL, target=1.0)
    corpus, pairs = training_corpus(store, champion.features, originals, texts_of(store, originals))
    return correction.terms_of(champion, corpus, pairs.pairs())


def _guarded(
    store: Store,
    found: Evidence,
    recent: Labels,
    every: Labels,
    challenger: RewardModel,
    champion: RewardModel,
) -> Evidence:
    held_out = every[every["split"] == "test"]
    older = held_out[race.testing_rows(held_out) & ~_among(held_out, recent)].tail(OLDER_LABELS)
    older = older.assign(
        candidate=evidence.stored_leads(store, challenger, older),
        incumbent=evidence.stored_leads(store, champion, older),
    ).dropna(subset=["candidate", "incumbent"])
    constraints = (
        race.nobody_worse_off(recent, older),
        evidence.not_gamed(store, challenger, held_out.decided()),
    )
    notes = {
        "metrics": evidence.figures(recent.assign(fold=0)),
        "online test": f"evidence {found.wealth:.3g}",
    }
    return replace(found, constraints=constraints, notes=notes | evidence.changes(recent))


def _among(labels: Labels, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(labels[SLOTS]).isin(pd.MultiIndex.from_frame(others[SLOTS]))


def _entered(store: Store, tests: list[int]) -> pd.DataFrame:
    sql = f"select {', '.join(SCORES)} from online_scores where test_id = any(%s) order by id"
    return pd.DataFrame(store.query(sql, [tests]), columns=SCORES)


def _enter(store: Store, test: gate.RunningTest, scored: Labels) -> None:
    with store.transaction() as connection:
        # A label whose conversation was deleted meanwhile is left out.
        connection.cursor().executemany(
            f"""insert into online_scores (test_id, {", ".join(SCORES)})
                select %s, id, %s, %s, %s, %s, %s from outputs where id = %s for key share""",
            [(test.id, *rest, first) for first, *rest in scored[SCORES].itertuples(index=False)],
        )


def _chart(store: Store, test: gate.RunningTest, champion: Version, found: Evidence) -> str:
    """Add a point to the test's curves in MLflow, stepped by labels, and return the run that has them."""
    from mlflow.entities import Metric

    client, run_id = tracking.connect(store), test.run_id
    if not (
        run_id and client.search_runs([tracking.experiment_id(store)], f"attributes.run_id = '{run_id}'")
    ):
        with tracking.run(store, f"online learning against version {champion.number}") as run_id:
            pass
    points = {
        "evidence": found.wealth,
        "threshold": 1 / test.alpha,
        "challenger": np.mean(np.asarray(found.candidate)),
        "champion": np.mean(np.asarray(found.incumbent)),
    }
    now = int(1000 * time.time())
    client.log_batch(
        run_id,
        [Metric(f"online_{name}", float(value or 0), now, test.labels) for name, value in points.items()],
    )
    return run_id
