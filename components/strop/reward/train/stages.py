"""The stages from a snapshot to a verdict on a new reward model."""

import hashlib
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import numpy as np

from strop.errors import InputError
from strop.labels import Labels, Snapshot
from strop.release import REWARD, Constraint, Version, assets, gate, history, registry, tracking
from strop.reward.features import Example, FeatureSet
from strop.reward.loading import champion_model, required_model, stored_model
from strop.reward.measure import metrics
from strop.reward.measure.evidence import compare
from strop.reward.measure.picking import held_out_sets, pick_curve
from strop.reward.model import RewardModel
from strop.reward.network import MRQ
from strop.reward.train.calibrated import SEARCH_LABELS, Fit, fit, some_groups
from strop.reward.train.corpus import SPOILED, Corpus, gather, texts_of, training_corpus
from strop.reward.train.loop import leads, new_network, train
from strop.store import Store, key

SHARD = 512
ExtraCheck = Callable[[Store, RewardModel, RewardModel | None], tuple[Sequence[Constraint], dict[str, Any]]]


def feature_shards(store: Store, labels: Labels) -> list[dict[int, Example]]:
    """The labels' texts in parts that can be read anywhere, a prompt's outputs together."""
    ordered = sorted(texts_of(store, labels).items(), key=lambda item: item[1][0])
    return [dict(ordered[start : start + SHARD]) for start in range(0, len(ordered), SHARD)]


def cache_features(store: Store, shard: dict[int, Example]) -> list[int]:
    """Cache a shard's features, and return the outputs for which that failed."""
    return gather(store, FeatureSet(store.settings.features), shard).unread()


def recipe(store: Store, snapshot: Snapshot) -> str:
    """The same for two runs that would train the same model."""
    return str(key(snapshot.hash, store.settings.train, FeatureSet(store.settings.features).identity))


def nothing_new(store: Store, snapshot: Snapshot) -> str | None:
    """Why a scheduled run should not train on this snapshot."""
    if history.judged(store, REWARD.name, recipe(store, snapshot)):
        return "The snapshot is unchanged."
    if not gate.due(store, REWARD.name, len(snapshot.split("test").testable())):
        return "The test split has not grown enough since the last attempt."
    return None


def train_version(store: Store, snapshot: Snapshot, run_id: str) -> Version:
    """Train, report to the active MLflow run, and register the model."""
    import mlflow

    from strop.reward.measure import report

    settings, features = store.settings.train, FeatureSet(store.settings.features)
    training, validation = snapshot.split("train"), snapshot.split("validation")
    test = snapshot.split("test").testable()
    mlflow.log_params(
        settings.model_dump()
        | {"snapshot": snapshot.hash, "features": features.identity, "labels": len(snapshot.labels)}
        | {f"extract.{name}": value for name, value in store.settings.extract.model_dump().items()}
    )
    corpus, hardened = training_corpus(store, features, training, texts_of(store, snapshot.labels))
    start = _start(store, features, corpus, hardened)
    found = fit(start, features, corpus, hardened, validation, settings)
    report.log_training(store, found)

    model, sets = found.model, held_out_sets(store)
    test_leads = leads(model.network, corpus, test) * model.calibration.scale
    test_leads += model.calibration.offset * test.is_thumb
    picks = pick_curve(model, sets, store) if sets else {}
    held_out = some_groups(validation, SEARCH_LABELS / len(validation))
    learning = _learning_curve(store, start, corpus, hardened, held_out, found)
    groups = held_out["group_id"].to_numpy()
    advice = report.log_report(found.trained, test_leads, test, training, learning, groups, picks)
    details = {"snapshot": snapshot.hash, "recipe": recipe(store, snapshot), "advice": advice}
    files = model.files()
    return registry.register(store, REWARD, files, run_id, details, _log_model(files))


def gate_version(
    store: Store, version: Version, snapshot: Snapshot, margin: float = 0.0, extra: ExtraCheck | None = None
) -> gate.Attempt:
    """`margin` is how much a move to other features may lose. `extra` adds checks from a higher layer."""
    candidate, champion = stored_model(store, version.number), champion_model(store)
    # A champion whose embedder changed under it serves nobody, so its successor faces the first model's bar.
    rival = champion if champion and champion.features.matches(champion.description) else None
    evidence = compare(store, candidate, rival, snapshot, margin)
    constraints, notes = extra(store, candidate, rival) if extra else ((), {})
    evidence = replace(
        evidence, constraints=(*evidence.constraints, *constraints), notes=evidence.notes | notes
    )
    attempt = gate.submit(store, version, champion.version if champion else None, evidence)
    tracking.connect(store).set_tag(version.run_id, "verdict", attempt.verdict.outcome)
    return attempt


def _start(store: Store, features: FeatureSet, corpus: Corpus, training: Labels) -> MRQ:
    settings = store.settings.train
    if settings.start_from is None:
        return new_network(corpus, training, settings)
    parent = required_model(store.changed(goal=settings.start_from))
    if not features.matches(parent.description):
        raise InputError(
            f"The goal {settings.start_from} uses the features {parent.description['identity']!r}, and this run "
            f"{features.identity!r}. Choose the same ones to start from it."
        )
    return parent.network


def _learning_curve(
    store: Store, start: MRQ, corpus: Corpus, training: Labels, validation: Labels, found: Fit
) -> dict[int, np.ndarray]:
    def real(labels: Labels) -> int:
        return int((labels["origin"] != SPOILED).sum())

    networks = {}
    for share in (0.25, 0.5):
        part = some_groups(training, share)
        networks[real(part)] = train(
            start, corpus, part, validation, store.settings.train, found.penalty
        ).network
    networks[real(training)] = found.trained.network
    return {
        size: metrics.correctness(leads(net, corpus, validation), validation)
        for size, net in networks.items()
    }


def _log_model(files: assets.Files) -> str:
    import mlflow
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    # MLflow warns that there is no input example. One would be a user's text, so the signature stands alone.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, content in files.items():
            (Path(folder) / name).write_bytes(content)
        return mlflow.pyfunc.log_model(
            name="reward",
            python_model=str(Path(__file__).parents[1] / "pyfunc.py"),
            artifacts={name: str(Path(folder) / name) for name in files},
            model_config={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
            signature=ModelSignature(Schema([ColSpec("string", "prompt"), ColSpec("string", "output")])),
            pip_requirements=[f"strop=={installed_version('strop')}"],
        ).model_id
