"""A trained reward model: its features, its network, and its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import safetensors.torch

from strop.errors import ServiceError
from strop.llm import device
from strop.release import Files
from strop.reward.features import FORMAT, Example, FeatureSet, Vectors
from strop.reward.network import MRQ
from strop.reward.rungs import Contest, LargeReader, Remembered, Rung, loaded, saved, settle
from strop.reward.train.loop import values
from strop.scoring import agreement
from strop.settings import Settings, load_settings
from strop.settings.reward import EmbeddingSettings, FeatureSettings
from strop.store import Store

RIVALS = 3
"""The most outputs of a set that are compared with its leader again."""


@dataclass(frozen=True)
class Scores:
    members: np.ndarray
    """Each ensemble member's score, shaped (output, member). A difference of scores is a log-odds."""

    @property
    def values(self) -> np.ndarray:
        return self.members.mean(1)

    @property
    def uncertainty(self) -> np.ndarray:
        return self.members.std(1, ddof=1)

    def lead(self, first: int, second: int) -> tuple[float, float]:
        """One output's score over another's, and how far the members disagree about that."""
        gap = self.members[first] - self.members[second]
        return float(gap.mean()), float(gap.std(ddof=1))

    def win_probability(self, first: int, second: int) -> float:
        return float(probability(np.array(self.lead(first, second)[0])))


@dataclass(frozen=True)
class Calibration:
    """Fitted on validation labels."""

    scale: float = 1.0
    offset: float = 0.0
    agreement: tuple[float, ...] = (0.0,) * len(agreement.SIGNALS)


@dataclass(frozen=True)
class RewardModel:
    features: FeatureSet
    description: dict = field(repr=False)
    """The features as they were in training."""
    network: MRQ = field(repr=False)
    calibration: Calibration = Calibration()
    version: int | None = None
    rungs: tuple[Rung, ...] = ()
    """Asked only about close calls between outputs, so `score` never waits for them."""

    @property
    def advisers(self) -> frozenset[str]:
        """The scorers that are among its sources, which therefore cannot verify its gains."""
        names = {rung.opinion.name for rung in self.rungs} & {"judge"}
        if "pretrained" in self.features.settings.chosen:
            names.add(f"pretrained:{self.features.settings.pretrained.model}")
        return frozenset(names)

    def score(self, examples: Sequence[Example], cache: Store | None = None) -> Scores:
        """Score each (prompt, output) alone. Without a cache, no database is used."""
        if not examples:
            return Scores(np.empty((0, len(self.network.shortcut.bias))))
        self.check_features()
        return self.score_vectors(self.features.vectors(examples, cache))

    def rank(self, prompt: str, outputs: Sequence[str], cache: Store | None = None) -> Scores:
        """Score a prompt's outputs as a set, where their agreement and the costly rungs count too."""
        alone = self.score([(prompt, output) for output in outputs], cache)
        return self.settled(prompt, outputs, self.in_set(outputs, alone), cache)

    def settled(
        self,
        prompt: str,
        outputs: Sequence[str],
        scores: Scores,
        cache: Store | None,
        known: Remembered | None = None,
    ) -> Scores:
        """The leader keeps its score, and each close rival moves to where the costly rungs put it."""
        if not self.rungs or len(set(outputs)) < 2:
            return scores
        value = dict(zip(outputs, scores.values, strict=True))
        leader, *rivals = sorted(value, key=lambda output: (-value[output], output))[: 1 + RIVALS]
        before = np.array([value[rival] - value[leader] for rival in rivals])
        after = settle(self.rungs, [Contest(prompt, rival, leader) for rival in rivals], before, cache, known)
        moves = dict(zip(rivals, after - before, strict=True))
        return Scores(scores.members + np.array([[moves.get(output, 0.0)] for output in outputs]))

    def in_set(self, outputs: Sequence[str], alone: Scores) -> Scores:
        if not any(self.calibration.agreement):
            return alone
        bonus = agreement.signals(outputs, alone.values) @ self.calibration.agreement
        return Scores(alone.members + bonus[:, None])

    def score_vectors(self, vectors: Vectors, rows: np.ndarray | None = None) -> Scores:
        raw = values(self.network, vectors, rows).astype(float)
        # Rounded, so that equal outputs tie wherever they fall in a batch.
        return Scores((raw * self.calibration.scale + self.calibration.offset).round(5))

    def check_features(self) -> None:
        readers = [rung.opinion for rung in self.rungs if isinstance(rung.opinion, LargeReader)]
        if not self.features.matches(self.description) or any(
            r.reader.identity != r.identity for r in readers
        ):
            raise ServiceError(
                f"Reward model {self.version} was trained on other features: a model behind "
                f"{self.description['identity']!r} has changed under the same name. "
                "Put the earlier one back, or run `strop reembed`."
            )

    def files(self) -> Files:
        members, width, prompt_size = self.network.prompt_encoder.weight.shape
        shape = [prompt_size, len(self.network.prior), members, width, len(self.network.encoded)]
        config = {
            "format": self.features.format,
            "features": self.description,
            "shape": shape,
            "calibration": vars(self.calibration),
        } | ({"rungs": list(map(saved, self.rungs))} if self.rungs else {})
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        return {
            "config.json": json.dumps(config).encode(),
            "weights.safetensors": safetensors.torch.save(tensors),
        }

    @classmethod
    def from_files(
        cls, files: Files, version: int | None, today: Settings | EmbeddingSettings
    ) -> "RewardModel":
        """Today's settings give the servers' keys, and their addresses if the same models have moved."""
        # The script stored with an MLflow model of the first format gives only the embedder's settings.
        today = today if isinstance(today, Settings) else load_settings()
        config = json.loads(files["config.json"])
        if config["format"] > FORMAT:
            raise ServiceError(f"A newer strop wrote reward model {version}. Upgrade strop.")
        settings = FeatureSettings(**config["features"]["settings"])
        embedding, pretrained = today.features.embedding, today.features.pretrained
        if (settings.embedding.backend, settings.embedding.model) == (embedding.backend, embedding.model):
            settings = settings.model_copy(update={"embedding": embedding})
        if settings.pretrained.url and pretrained.url and settings.pretrained.model == pretrained.model:
            settings = settings.model_copy(update={"pretrained": pretrained})
        network = MRQ(*config["shape"])
        # The first format has no prior, and encodes every feature.
        network.load_state_dict(
            {"prior": network.prior, "encoded": network.encoded}
            | safetensors.torch.load(files["weights.safetensors"])
        )
        calibration = Calibration(**config["calibration"])
        rungs = tuple(loaded(fields, today.chat) for fields in config.get("rungs", ()))
        features = FeatureSet(settings, config["format"])
        return cls(features, config["features"], network.to(device()).eval(), calibration, version, rungs)


def probability(leads: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(leads / 2)
