"""With known outcomes, learn which transcripts failed: a linear model over the signals and MR.Q's features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import Transcript, clipped, spelled
from strop.mining import signals
from strop.mining.archive import Stored
from strop.release import Estimate, estimate
from strop.reward import FeatureSet
from strop.store import Store, key

FOLDS = 5
MIN_EACH = 10
SIGNAL_SLOTS, TOOL_SLOTS = 64, 128
# (inverse penalty, weight of the text features). Cross-validation picks one.
CHOICES = [(c, text) for c in (0.1, 1.0) for text in (0.0, 0.5, 1.5)]


@dataclass(frozen=True)
class Ranker:
    features: str
    weights: list[float]
    bias: float
    threshold: float

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-np.clip(rows @ np.array(self.weights) + self.bias, -30, 30)))


@dataclass(frozen=True)
class Quality:
    recall: Estimate
    precision: Estimate | None
    """None if nothing was flagged."""


RANKER = TypeAdapter(Ranker)


def feature_rows(store: Store, stored: Sequence[Stored]) -> tuple[str, np.ndarray]:
    """The features' identity, and a row for each transcript: counts first, then the text's features."""
    # A transcript has no passages to keep to, and stored rankers name these features.
    features = FeatureSet(store.settings.features, format=1)
    vectors = features.vectors([(each.transcript.task, _conduct(each.transcript)) for each in stored], store)
    counts = np.array([_counts(each) for each in stored])
    return features.identity, np.hstack([counts, vectors.prompt, vectors.output], dtype=float)


def fit(identity: str, rows: np.ndarray, failed: np.ndarray, groups: np.ndarray, precision: float) -> Ranker:
    """The penalty and the threshold come from cross-validation within these rows."""
    from sklearn.metrics import log_loss

    held_out = np.zeros((len(CHOICES), len(rows)))
    for train, test in folds(failed, groups):
        for i, choice in enumerate(CHOICES):
            held_out[i, test] = Ranker(identity, *_line(rows[train], failed[train], *choice), 0).scores(
                rows[test]
            )
    best = int(np.argmin([log_loss(failed, scores) for scores in held_out]))
    return Ranker(
        identity, *_line(rows, failed, *CHOICES[best]), _threshold(held_out[best], failed, precision)
    )


def cross_validate(
    rows: np.ndarray, failed: np.ndarray, groups: np.ndarray, precision: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score, and whether it is flagged, by a ranker and a threshold that never saw its group."""
    scores, flagged = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
    for train, test in folds(failed, groups, seed):
        ranker = fit("", rows[train], failed[train], groups[train], precision)
        scores[test] = ranker.scores(rows[test])
        flagged[test] = scores[test] >= ranker.threshold
    return scores, flagged


def folds(failed: np.ndarray, groups: np.ndarray, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import StratifiedGroupKFold

    return list(StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(failed, failed, groups))


def quality(flagged: np.ndarray, failed: np.ndarray, groups: np.ndarray) -> Quality:
    precision = estimate(failed[flagged], groups[flagged]) if flagged.any() else None
    return Quality(estimate(flagged[failed], groups[failed]), precision)


def save_ranker(store: Store, ranker: Ranker | None) -> None:
    with store.transaction() as connection:
        connection.execute("delete from rankers where goal_id = %s", [store.goal_id])
        if ranker:
            connection.execute(
                "insert into rankers values (%s, %s)", [store.goal_id, Jsonb(RANKER.dump_python(ranker))]
            )


def stored_ranker(store: Store) -> Ranker | None:
    rows = store.query("select content from rankers where goal_id = %s", [store.goal_id])
    return RANKER.validate_python(rows[0]["content"]) if rows else None


def _conduct(transcript: Transcript) -> str:
    """What the agent did and how it ended, as the output that the features read."""
    calls = [clipped(spelled(call), 100) for call in transcript.calls[-8:]]
    last = next((turn.text for turn in reversed(transcript.replies) if turn.text.strip()), "")
    return "\n".join([*calls, clipped(last, 400)])


def _counts(stored: Stored) -> np.ndarray:
    transcript = stored.transcript
    fired, tools = np.zeros(SIGNAL_SLOTS), np.zeros(TOOL_SLOTS)
    for finding in stored.findings:
        fired[key(finding.signal) % SIGNAL_SLOTS] += 2 * finding.weight
    for call in transcript.calls:
        tools[key(call.name) % TOOL_SLOTS] += 1
    shape = [len(transcript.calls), len(transcript.replies), sum(t.role == "user" for t in transcript.turns)]
    overall = [signals.suspicion(stored.findings), not transcript.calls, bool(transcript.turns[-1].calls)]
    return np.concatenate([fired, np.log1p(tools), np.log1p(shape), overall])


def _line(rows: np.ndarray, failed: np.ndarray, c: float, text: float) -> tuple[list[float], float]:
    """Weights and bias for unscaled rows. The text's many columns together weigh as `text` counts would."""
    from sklearn.linear_model import LogisticRegression

    counts = SIGNAL_SLOTS + TOOL_SLOTS + 6
    spread = rows[:, counts:].std(axis=0)
    scale = np.concatenate([np.ones(counts), text / np.sqrt(len(spread)) / np.maximum(spread, 0.01)])
    mean = rows.mean(axis=0)
    model = LogisticRegression(C=c, max_iter=1000).fit((rows - mean) * scale, failed)
    weights = model.coef_[0] * scale
    return weights.tolist(), float(model.intercept_[0] - mean @ weights)


def _threshold(scores: np.ndarray, failed: np.ndarray, precision: float) -> float:
    """The lowest score that keeps this precision or, if none does, the most precise one."""
    order = np.argsort(-scores)
    reached = np.cumsum(failed[order]) / (np.arange(len(order)) + 2)
    return float(scores[order[np.flatnonzero(reached >= min(precision, reached.max()))[-1]]])
