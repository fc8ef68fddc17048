"""Measure a reward model on stored labels, or on a file that is not stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from strop.conversations import Layout, Record, count_untestable, prompt_key, read_records
from strop.errors import InputError
from strop.labels import NO_RIVAL, Labels
from strop.release import Estimate
from strop.reward.features import Example
from strop.reward.measure import metrics
from strop.reward.measure.picking import CandidateSet, pick_curve
from strop.reward.model import RewardModel
from strop.reward.rungs import settle
from strop.reward.train.corpus import contests, texts_of
from strop.store import Store, key

TARGETS = {"a": 1.0, "b": 0.0}


@dataclass(frozen=True)
class FileResult:
    figures: dict[str, Estimate]
    curve: dict[int, dict[str, Estimate]]
    seen: int
    """Prompts of the file that are in a training or validation split, which makes the figures too good."""


def label_leads(
    model: RewardModel, labels: Labels, texts: dict[int, Example], cache: Store | None
) -> np.ndarray:
    scores = pd.Series(model.score(list(texts.values()), cache).values, index=list(texts))
    first, second = (scores.reindex(labels[slot], fill_value=0).to_numpy() for slot in ("first", "second"))
    return (
        settle(model.rungs, contests(labels, texts), first - second, cache) if model.rungs else first - second
    )


def label_scores(store: Store, model: RewardModel, labels: Labels) -> np.ndarray:
    """From 0 to 1 for each stored label."""
    return metrics.correctness(label_leads(model, labels, texts_of(store, labels), store), labels)


def evaluate_file(store: Store, model: RewardModel, path: Path, layout: Layout) -> FileResult:
    records = list(read_records(path, layout))
    (labels, texts), sets = record_labels(records), record_sets(records)
    if labels.empty and not sets:
        raise InputError(f"{path} has no decided pairs, thumbs, or prompts with several scored outputs.")
    # The file's thumbs are all that its baselines can be fitted to, which only flatters the baselines.
    figures = metrics.figures(label_leads(model, labels, texts, store), labels, labels) if len(labels) else {}
    curve = pick_curve(model, sets, store) if sets else {}
    seen = count_untestable(store, [record.prompt for record in records])
    return FileResult(figures | (curve[max(curve)] if curve else {}), curve, seen)


def record_labels(records: Sequence[Record]) -> tuple[Labels, dict[int, Example]]:
    """A label for each decided pair and each thumb, and the texts that they name."""
    rows, texts = [], {}
    for record in records:
        prompt, outputs = record.prompt.text, record.outputs
        found: list[tuple[tuple[str, ...], float]] = [
            ((o.text,), float(o.thumb)) for o in outputs if o.thumb is not None
        ]
        if record.preferred in TARGETS:
            found.append(((outputs[0].text, outputs[1].text), TARGETS[record.preferred]))
        for own, target in found:
            texts.update({key(prompt, text): (prompt, text) for text in own})
            ids, lengths = [*(key(prompt, text) for text in own), NO_RIVAL], [*map(len, own), 0]
            rows.append((*ids[:2], *lengths[:2], target, _group(record), record.source))
    columns = ["first", "second", "first_length", "second_length", "target", "group_id", "source"]
    return Labels(rows, columns=columns), texts


def record_sets(records: Sequence[Record]) -> list[CandidateSet]:
    """Scored outputs, gathered by prompt."""
    scored: dict[tuple[str, int], list[tuple[str, float]]] = {}
    for record in records:
        own = scored.setdefault((record.prompt.text, _group(record)), [])
        own += [(output.text, output.score) for output in record.outputs if output.score is not None]
    return [
        CandidateSet(prompt, [text for text, _ in own], [score for _, score in own], group)
        for (prompt, group), own in scored.items()
        if len(own) > 1
    ]


def _group(record: Record) -> int:
    return key("group", record.prompt.group) if record.prompt.group else prompt_key(record.prompt.text)
