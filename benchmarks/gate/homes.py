"""Simulated homes: labels in order of arrival, the features of their answers, and perhaps a champion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.traffic import assistant, conversations, play
from strop.conversations import Prompt, place
from strop.conversations.splits import split_of
from strop.labels import Labels
from strop.reward.train.folds import FOLDS, fold_of
from strop.store import Store, key

A_DAY, DAYS = 15, 90
HISTORY = 300
"""The labels that a champion learned from."""
COUNT = HISTORY + A_DAY * DAYS
WIDTH = 24
STRENGTH = 1.2
"""The spread of the true log-odds. A model that knew them would rank 77% of thumbs right."""
SPREAD = 0.3
"""Of each feature, so that together they are as large as a reward model's own inputs."""
Random = np.random.Generator


@dataclass(frozen=True)
class Home:
    labels: Labels
    features: np.ndarray
    champion: np.ndarray | None = None
    """Its lead on each label."""
    history: int = 0
    retrained_on: np.ndarray | None = None
    """The features that nightly training reads, if they are not the champion's."""
    agent: str | None = None
    """Nightly training learns only from this agent's labels."""

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """`unseen` marks the labels whose group the champion did not learn from."""
        labels, fold = self.labels, fold_of(self.labels)
        groups, agents = labels["group_id"].to_numpy(), labels["agent"].cat.codes.to_numpy()
        return {
            "target": labels["target"].to_numpy(),
            "group_id": groups,
            "fold": fold,
            "peers": agents * FOLDS + fold,
            "taught": (labels["agent"] == self.agent).to_numpy() | (self.agent is None),
            "unseen": (fold == 0) | ~np.isin(groups, groups[: self.history]),
        }


def table(rng: Random, target: np.ndarray, groups: np.ndarray | None = None, **columns: Any) -> Labels:
    """People's thumbs, unless `columns` say otherwise. Each group gets a fresh id, and so a fresh split."""
    count = len(target)
    codes = np.arange(count) if groups is None else pd.factorize(groups)[0]
    ids = rng.integers(2**62, size=count)[codes]
    plain = {"first": np.arange(1, count + 1), "second": 0, "weight": 1.0, "evidence": True}
    plain |= {"first_length": rng.integers(50, 500, count), "second_length": rng.integers(50, 500, count)}
    names = {"origin": "people", "source": "feedback", "agent": "", "rater": ""}
    given = {"target": target.astype(float), "group_id": ids, "labelled_at": np.arange(count)}
    every = plain | names | given | {"split": list(map(split_of, ids.tolist()))} | columns
    return Labels(every | {name: _categories(every[name], count) for name in [*names, "split"]})


def features(rng: Random, count: int = COUNT) -> np.ndarray:
    return rng.normal(0, SPREAD, (count, WIDTH))


def liking(found: np.ndarray, column: int = 0, strength: float = STRENGTH) -> np.ndarray:
    return found[:, column] / SPREAD * strength


def thumbs(rng: Random, odds: np.ndarray) -> np.ndarray:
    return rng.random(len(odds)) < expit(odds)


def first_model(home: Home) -> Home:
    """The same labels from the champion's day on, in a home that has none."""
    labels = home.labels[home.history :].reset_index(drop=True)
    return replace(home, labels=labels, features=home.features[home.history :], champion=None, history=0)


def shuffled(rng: Random) -> Home:
    found = features(rng)
    return Home(table(rng, rng.permutation(thumbs(rng, liking(found) + 1))), found, liking(found), HISTORY)


def equal(rng: Random) -> Home:
    """People care for two things alike. The champion has one just right, and retraining reads only the other."""
    found, other = features(rng), rng.normal(0, SPREAD, (COUNT, 1))
    labels = table(rng, thumbs(rng, liking(found) + liking(other)))
    return Home(labels, found, 0.8 * liking(found), HISTORY, retrained_on=other)


def recurring(rng: Random, questions: np.ndarray, groups: np.ndarray) -> Home:
    """Each question has one answer and one coin-flip label, so there is nothing to learn but to remember."""
    found, flips = features(rng, questions.max() + 1), rng.random(questions.max() + 1) < 0.5
    found = found[questions]
    return Home(table(rng, flips[questions], groups), found, 0.1 * liking(found), HISTORY)


def dominant_rater(rng: Random) -> Home:
    """A hundred raters share the champion's taste. One more has the opposite, and gives 5 new labels in 7."""
    found, loud = features(rng), _newcomer(rng, 5 / 7)
    raters = np.where(loud, "loud", rng.integers(100, size=COUNT).astype(str))
    labels = table(rng, thumbs(rng, np.where(loud, -1, 1) * liking(found)), rater=raters)
    return Home(labels, found, liking(found), HISTORY)


def narrow_agent(rng: Random) -> Home:
    """A new agent's users want the opposite, and give 4 new labels in 5. Retraining learns from them alone."""
    found, poet = features(rng), _newcomer(rng, 4 / 5)
    agents = np.where(poet, "poet", "support")
    labels = table(rng, thumbs(rng, np.where(poet, -1, 1) * liking(found)), agent=agents)
    return Home(labels, found, liking(found), HISTORY, agent="poet")


def asked(store: Store, among: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The question of each rated request in the shop's traffic, and the group that strop gives it.

    With `among`, callers ask only that many questions, and their own message carries the clock too.
    """
    prompts: list[Prompt] = []
    texts: list[str] = []
    for number, each in enumerate(conversations(2 * COUNT, a_day=1, thumbs_a_day=1, seed=among or 0)):
        messages: Sequence[dict] = next(e for e in play(each, assistant, passages=1) if e.feedback).request[
            "messages"
        ]
        texts.append(texts[number % among] if among and number >= among else messages[-1]["content"])
        said = f"It is {each.at:%d %B %Y, %H:%M:%S}. {texts[-1]}" if among else texts[-1]
        prompts.append(
            Prompt.of([*messages[:-1], {"role": "user", "content": said}], conversation=key(each.id))
        )
    placed = [
        (text, found.group_id) for text, found in zip(texts, place(store, prompts), strict=True) if found
    ]
    assert len(placed) >= COUNT
    questions, groups = zip(*placed[:COUNT], strict=True)
    return pd.factorize(np.array(questions))[0], np.array(groups)


def _newcomer(rng: Random, share: float) -> np.ndarray:
    return (np.arange(COUNT) >= HISTORY) & (rng.random(COUNT) < share)


def _categories(values: Any, count: int) -> pd.Categorical:
    """Far quicker than text in the many small tables of a simulation."""
    names, codes = np.unique(values, return_inverse=True)
    return pd.Categorical.from_codes(np.resize(codes, count), pd.Index(names, dtype=object), validate=False)
