"""Which rungs of the ladder this machine can climb in the time allowed. No label's target is looked at."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import psutil

from strop.errors import ServiceError
from strop.labels import Labels
from strop.llm import device, downloaded, model_config
from strop.reward.features import Example, FeatureSet
from strop.reward.features.cache import missing
from strop.reward.features.passages import context
from strop.reward.features.reader import Reader
from strop.reward.rungs import Contest, Judge, Opinion
from strop.reward.train.corpus import SPOILED_ORIGINALS, contests, texts_of
from strop.reward.train.spoiling import TRAINING
from strop.settings.reward import ReaderSettings
from strop.store import Store, key

SAMPLED, TIMED = 400, 16
FEWEST_FOR_READER, FEWEST_FOR_JUDGE = 300, 100
"""Labels. With fewer, no gain on the close ones could be told from noise."""
JUDGED_SHARE = 0.5
"""Of the labels, those that are a close call in one fold or another."""
PLACES = {"cpu": "this processor", "cuda": "this GPU", "mps": "this Apple GPU"}


@dataclass(frozen=True)
class Plan:
    features: FeatureSet
    """They read every text."""
    optional: bool = False
    """Whether the reader stays only if it pays."""
    large: Reader | None = None
    judge: Opinion | None = None
    reasons: tuple[str, ...] = ()

    def saved(self) -> dict[str, Any]:
        return {
            "sources": list(self.features.sources),
            "sentences": self.features.settings.entailment.sentences,
            "optional": self.optional,
            "large": self.large is not None,
            "judge": self.judge and self.judge.saved(),
            "reasons": list(self.reasons),
        }


def plan(store: Store, labels: Labels) -> Plan:
    settings = store.settings.features
    features = FeatureSet(settings)
    if not settings.climbs:
        return Plan(features)
    texts = texts_of(store, labels)
    examples = sorted(texts.values(), key=lambda example: key(example[0]))
    clock = _Clock(store, examples)
    features = clock.entailment(features)
    reader = features.sources["reader"]
    if not (
        reads := clock.allows("Small reader", clock.reading(reader.identity, clock.sample, reader.vectors))
    ):
        features = features.only(name for name in features.sources if name != "reader")
    found = Plan(features, reads)
    found = replace(found, large=clock.large(found.features, len(labels)), judge=clock.judge(labels, texts))
    return replace(found, reasons=tuple(clock.reasons))


def restored(store: Store, features: FeatureSet, saved: dict[str, Any]) -> Plan:
    """The plan that `Plan.saved` describes. `features` has the settings that it was made under."""
    settings = features.settings
    entailment = settings.entailment.model_copy(update={"sentences": saved["sentences"]})
    features = FeatureSet(settings.model_copy(update={"entailment": entailment}), features.format)
    return Plan(
        features.only(saved["sources"]),
        saved["optional"],
        Reader(settings.large_reader, features.precision) if saved["large"] else None,
        Judge(store.settings.chat, **saved["judge"]) if saved["judge"] else None,
        tuple(saved["reasons"]),
    )


class _Clock:
    def __init__(self, store: Store, examples: Sequence[Example]) -> None:
        self.store, self.settings, self.reasons = store, store.settings.features, list[str]()
        self.sample, self.left = examples[:SAMPLED], 60 * self.settings.minutes
        # Spoiled copies are read too.
        self.count, self.copies = len(examples), min(len(examples), SPOILED_ORIGINALS) * TRAINING.kinds

    def allows(self, title: str, seconds: float) -> bool:
        if seconds > self.left:
            needed = self.settings.minutes + (seconds - self.left) / 60
            self.reasons.append(
                f"{title}: left out, since it would take about {seconds / 60:,.1f} minutes on {PLACES[device()]}. "
                f"Set features.minutes to {int(needed * 1.25) + 1} to try it."
            )
            return False
        self.left -= seconds
        return True

    def unread(self, identity: str, wanted: Sequence[Example]) -> float:
        return len(missing(self.store, identity, wanted)) / len(self.sample)

    def reading(self, identity: str, wanted: Sequence[Example], read: Callable[..., Any]) -> float:
        """Seconds for the texts that are not cached, from the time that a few take."""
        if not (share := self.unread(identity, wanted)):
            return 0.0
        return self._each(wanted, read) * share * (self.count + self.copies)

    def entailment(self, features: FeatureSet) -> FeatureSet:
        """It needs no labels to be of use, so only time can leave it out."""
        if not (wanted := [example for example in self.sample if context(example[0]).binding]):
            self.reasons.append("Entailment model: used once a prompt has passages.")
            return features
        source, settings = features.sources["entailment"], self.settings.entailment
        seconds = self.reading(source.identity, wanted, source.vectors)
        if seconds > self.left / 2 and settings.sentences > 1:
            fewer = settings.model_copy(update={"sentences": 1})
            features, settings = FeatureSet(self.settings.model_copy(update={"entailment": fewer})), fewer
            source = features.sources["entailment"]
            seconds = self.reading(source.identity, wanted, source.vectors)
        if not self.allows("Entailment model", seconds):
            return features.only(name for name in features.sources if name != "entailment")
        amount = f"up to {settings.sentences} sentences" if settings.sentences > 1 else "one sentence"
        self.reasons.append(
            f"Entailment model: used on {amount} of each answer, since prompts have passages."
        )
        return features

    def large(self, features: FeatureSet, labels: int) -> Reader | None:
        small, large = self.settings.reader, self.settings.large_reader
        if not large.model or "reader" not in features.sources:
            return None
        if labels < FEWEST_FOR_READER:
            self.reasons.append(f"Large reader: not tried with fewer than {FEWEST_FOR_READER} labels.")
            return None
        reader = Reader(large, features.precision)
        try:
            work, size = _work(large)
        except ServiceError as error:
            self.reasons.append(f"Large reader: left out. {error}")
            return None
        if size * (1 if features.precision == "int8" else 4) * 2 > psutil.virtual_memory().available:
            self.reasons.append(
                f"Large reader: left out, since {large.model} needs more memory than is free."
            )
            return None
        share = self.unread(reader.identity, self.sample) if downloaded(large.model) else 1.0
        each = self._each(self.sample, features.sources["reader"].vectors) if share else 0
        return (
            reader
            if self.allows("Large reader", each * work / _work(small)[0] * share * self.count)
            else None
        )

    def judge(self, labels: Labels, texts: dict[int, Example]) -> Judge | None:
        people = labels[labels["origin"] != "judge"]
        if not self.settings.judge or self.store.settings.chat.kind == "local":
            return None
        if len(people) < FEWEST_FOR_JUDGE:
            self.reasons.append(
                f"Judge: not tried with fewer than {FEWEST_FOR_JUDGE} labels to weigh it against."
            )
            return None
        chat, compares = self.store.settings.chat, bool(people.is_pair.mean() >= 0.5)
        judge = Judge(chat, chat.judge_model or chat.model, compares, self.store.settings.sharpen.rubric)
        few: list[Contest] = contests(
            people[people.is_pair == judge.compares].sample(8, random_state=0), texts
        )
        try:
            # The first waits for the model to load. The others are not replayed, or they would take no time.
            judge.of(few[:1], self.store)
            started = time.perf_counter()
            judge.of(few[1:], None)
        except ServiceError as error:
            self.reasons.append(f"Judge: left out. {error}")
            return None
        each = (time.perf_counter() - started) / len(few[1:])
        return judge if self.allows("Judge", each * JUDGED_SHARE * len(labels)) else None

    def _each(self, wanted: Sequence[Example], read: Callable[..., Any]) -> float:
        few = wanted[:TIMED]
        read(few[:2], None)
        started = time.perf_counter()
        read(few, None)
        lengths = [
            sum(min(len(output), 800) + 100 for _, output in part) / len(part) for part in (few, wanted)
        ]
        return (time.perf_counter() - started) / len(few) * lengths[1] / lengths[0]


def _work(settings: ReaderSettings) -> tuple[float, float]:
    """What reading a token costs, in multiplications, and how many weights that takes."""
    config = model_config(settings.model)
    width, layers = config["hidden_size"], max(settings.depths) * config["num_hidden_layers"]
    shared = config.get("num_key_value_heads", 1) / config["num_attention_heads"]
    weights = layers * width * ((2 + 2 * shared) * width + 3 * config["intermediate_size"])
    # The steps between the products were measured to cost about this much.
    return weights + layers * width * 8000, weights
