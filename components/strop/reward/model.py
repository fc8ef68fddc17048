"""A trained reward model: its features, its network, and its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import safetensors.torch

from strop.errors import ServiceError
from strop.llm import device
from strop.release import Files
from strop.reward.features import Example, FeatureSet, Vectors
from strop.reward.network import MRQ
from strop.reward.train.loop import values
from strop.scoring import agreement
from strop.settings.reward import EmbeddingSettings, FeatureSettings
from strop.store import Store

FORMAT = 1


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

    def score(self, examples: Sequence[Example], cache: Store | None = None) -> Scores:
        """Score each (prompt, output) alone. Without a cache, no database is used."""
        if not examples:
            return Scores(np.empty((0, len(self.network.shortcut.bias))))
        self.check_features()
        return self.score_vectors(self.features.vectors(examples, cache))

    def rank(self, prompt: str, outputs: Sequence[str], cache: Store | None = None) -> Scores:
        """Score a prompt's outputs as a set, where agreement between them may count too."""
        return self.in_set(outputs, self.score([(prompt, output) for output in outputs], cache))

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
        if not self.features.matches(self.description):
            raise ServiceError(
                f"Reward model {self.version} was trained on other features: a model behind "
                f"{self.description['identity']!r} has changed under the same name. "
                "Put the earlier one back, or run `strop reembed`."
            )

    def files(self) -> Files:
        members, width, prompt_size = self.network.prompt_encoder.weight.shape
        shape = [prompt_size, self.network.output_encoder.weight.shape[-1], members, width]
        config = {
            "format": FORMAT,
            "features": self.description,
            "shape": shape,
            "calibration": vars(self.calibration),
        }
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        return {
            "config.json": json.dumps(config).encode(),
            "weights.safetensors": safetensors.torch.save(tensors),
        }

    @classmethod
    def from_files(cls, files: Files, version: int | None, server: EmbeddingSettings) -> "RewardModel":
        """`server` is today's embedder setting: it gives the key, and the address if the same model has moved."""
        config = json.loads(files["config.json"])
        if config["format"] > FORMAT:
            raise ServiceError(f"A newer strop wrote reward model {version}. Upgrade strop.")
        settings = FeatureSettings(**config["features"]["settings"])
        if (settings.embedding.backend, settings.embedding.model) == (server.backend, server.model):
            settings = settings.model_copy(update={"embedding": server})
        network = MRQ(*config["shape"])
        network.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))
        calibration = Calibration(**config["calibration"])
        return cls(
            FeatureSet(settings), config["features"], network.to(device()).eval(), calibration, version
        )


def probability(leads: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(leads / 2)
