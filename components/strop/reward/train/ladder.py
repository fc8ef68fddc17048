"""Climb the ladder: keep each rung that a plan allows only if it pays on labels that it did not learn from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strop.labels import Labels
from strop.release import MIN_GROUPS, estimate
from strop.reward.features.reader import Reader
from strop.reward.model import RewardModel
from strop.reward.network import MRQ
from strop.reward.rungs import LargeReader, Opinion, Rung
from strop.reward.train import linear
from strop.reward.train.calibrated import Fit, fit, some_groups
from strop.reward.train.corpus import SPOILED, Corpus, contests
from strop.reward.train.folds import corpus_leads, settled_leads
from strop.reward.train.origins import ONE_STANDARD_ERROR, best_for_people
from strop.reward.train.planning import Plan
from strop.scoring import agreement
from strop.settings.reward import TrainSettings

READ_SHARE, JUDGED_SHARE = 0.5, 0.3
"""The closest calls, which the large reader and then the judge are asked about."""
TIED = 1e-3
Start = Callable[[Corpus, Labels], MRQ]


@dataclass(frozen=True)
class Climbed:
    fit: Fit
    corpus: Corpus
    """The vectors that its network reads."""
    reasons: tuple[str, ...]

    @property
    def model(self) -> RewardModel:
        return self.fit.model

    def leads(self, labels: Labels) -> np.ndarray:
        return settled_leads(self.model, self.corpus, labels)


def climb(
    plan: Plan,
    corpus: Corpus,
    made: Labels,
    start: Start,
    settings: TrainSettings,
    training: Labels,
    validation: Labels,
) -> Climbed:
    """Of the spoiled copies in `made`, it uses those of its own training groups. No test label comes here."""
    known, features, reasons = _weighed(pd.concat([training, validation])), plan.features, list(plan.reasons)
    if plan.optional:
        below = _line(corpus, known).held_out
        fewer = features.only(name for name in features.sources if name != "reader")
        narrow = replace(corpus, vectors=corpus.vectors.without_first())
        without = _line(narrow, known).held_out
        # It has been read already, so it need only not lose.
        pays = known["weight"] @ (linear.losses(without, known) - linear.losses(below, known)) >= 0
        reasons.append(_said("Small reader", pays, "labels", without, below, known))
        if not pays:
            features, corpus = fewer, narrow

    def fitted(labels: Labels, held_out: Labels) -> Fit:
        copies = made[(made["origin"] == SPOILED) & made["group_id"].isin(labels["group_id"])]
        hardened = pd.concat([labels, copies])
        return fit(start(corpus, hardened), features, corpus, hardened, held_out, settings)

    found = best_for_people(
        fitted, lambda each, labels: corpus_leads(each.model, corpus, labels), training, validation
    )
    return with_rungs(plan, Climbed(found, corpus, tuple(reasons)), training, validation)


def with_rungs(plan: Plan, base: Climbed, training: Labels, validation: Labels) -> Climbed:
    """Add the costly rungs that pay. A line stands in for the network, whose leads are honest only on validation."""
    known, corpus, rungs, reasons = _weighed(pd.concat([training, validation])), base.corpus, [], []
    checked = known["group_id"].isin(validation["group_id"]).to_numpy()
    if not (plan.large or plan.judge) or not checked.any():
        return base
    below, own = _line(corpus, known).held_out, corpus_leads(base.model, corpus, known[checked])
    scale = float((np.abs(own).mean() + TIED) / (np.abs(below[checked]).mean() + TIED))
    for opinion, opinions, share in _costly(plan, corpus, known):
        within = float(np.quantile(np.abs(below), share)) + TIED
        said = opinions(np.abs(below) < within)
        rung, reason = _rung(opinion, said, within, below, known)
        reasons.append(reason)
        if rung:
            below = rung.settled(below, said, known.is_thumb)
            rungs.append(
                replace(rung, within=within * scale, weight=rung.weight * scale, offset=rung.offset * scale)
            )
    model = replace(base.model, rungs=tuple(rungs))
    return Climbed(replace(base.fit, model=model), corpus, (*base.reasons, *reasons))


Opinions = Callable[[np.ndarray], np.ndarray]
"""From which labels to ask about, to an opinion on every label; NaN for one that has none."""


def _costly(plan: Plan, corpus: Corpus, known: Labels) -> list[tuple[Opinion, Opinions, float]]:
    found: list[tuple[Opinion, Opinions, float]] = []
    if plan.large:
        opinion, held_out = _large(plan.large, corpus, known)
        found.append((opinion, lambda _: held_out, READ_SHARE))
    if judge := plan.judge:

        def verdicts(wanted: np.ndarray) -> np.ndarray:
            # A judge's own labels would vouch for it.
            asked, said = wanted & (known["origin"] != "judge").to_numpy(), np.full(len(known), np.nan)
            said[asked] = judge.of(contests(known[asked], corpus.texts), corpus.cache) if asked.any() else []
            return said

        found.append((judge, verdicts, JUDGED_SHARE))
    return found


def _large(reader: Reader, corpus: Corpus, known: Labels) -> tuple[LargeReader, np.ndarray]:
    ids = known.outputs()
    examples = [corpus.texts[i] for i in ids]
    own = Corpus(pd.Index(ids), examples, reader.every(examples, corpus.cache))
    standardise = linear.standardiser(own, known)
    line = linear.fit_line(own, known, standardise)
    weights = (line.weights * (standardise.scale * standardise.share).numpy()).astype(np.float32)
    offset = line.offset - float(standardise.mean.numpy() @ weights)
    return LargeReader(reader, reader.identity, weights, offset), line.held_out


def _rung(
    opinion: Opinion, said: np.ndarray, within: float, below: np.ndarray, known: Labels
) -> tuple[Rung | None, str]:
    """Weigh an opinion against the labels. It must beat the same fit without it by more than noise."""
    title = opinion.name.capitalize()
    close = (np.abs(below) < within) & ~np.isnan(said)
    labels, lead = known[close], below[close]
    if labels["group_id"].nunique() < MIN_GROUPS:
        return None, f"{title}: left out, since it gave an opinion on too few close calls."
    terms = np.column_stack([lead, labels.is_thumb, said[close]])
    target, weight = labels["target"].to_numpy(), labels["weight"].to_numpy()
    alone, both = (agreement.fit_weights(terms[:, :n], lead, target, weight) for n in (2, 3))
    before, after = lead + terms[:, :2] @ alone, lead + terms @ both
    gain = linear.losses(before, labels) - linear.losses(after, labels)
    pays = both[2] > 0 and estimate(gain, labels["group_id"], ONE_STANDARD_ERROR, None).low > 0
    rung = Rung(opinion, within, max(1 + float(both[0]), 0.05), float(both[2]), float(both[1]))
    return rung if pays else None, _said(title, pays, "close calls", before, after, labels)


def _weighed(labels: Labels) -> Labels:
    """The labels that rungs are weighed against: a judge's only where there are too few others."""
    others = labels[labels["origin"] != "judge"]
    labels = others if others["group_id"].nunique() >= 2 * MIN_GROUPS else labels
    return some_groups(labels, linear.MOST_LABELS / len(labels)).head(2 * linear.MOST_LABELS)


def _line(corpus: Corpus, labels: Labels) -> linear.Line:
    return linear.fit_line(corpus, labels, linear.standardiser(corpus, labels))


def _said(title: str, pays: bool, what: str, before: np.ndarray, after: np.ndarray, labels: Labels) -> str:
    decided = labels["target"].to_numpy() != 0.5
    won = labels["target"].to_numpy()[decided] > 0.5
    without, used = (
        np.mean((leads[decided] > 0) == won) if decided.any() else 0.5 for leads in (before, after)
    )
    choice = "used, since it predicts labels better" if pays else "left out, since it gave no clear gain"
    return f"{title}: {choice} ({used:.0%} of {decided.sum():,} {what} right with it, {without:.0%} without)."
