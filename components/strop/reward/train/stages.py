"""The stages from a snapshot to a verdict on a new reward model."""

import hashlib
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strop.errors import InputError
from strop.labels import MORE, Labels, Snapshot
from strop.release import MIN_GROUPS, REWARD, Constraint, Version, assets, gate, history, registry, tracking
from strop.reward.arrivals import growth, stored
from strop.reward.features import FORMAT, Example, FeatureSet
from strop.reward.loading import champion_model, required_model, stored_model
from strop.reward.measure import metrics, unseen
from strop.reward.measure.evidence import compare, stored_leads
from strop.reward.measure.picking import held_out_sets, pick_curve
from strop.reward.model import RewardModel
from strop.reward.network import MRQ
from strop.reward.train import folds, planning
from strop.reward.train.calibrated import SEARCH_LABELS, Fit, some_groups
from strop.reward.train.corpus import SPOILED, Corpus, gather, texts_of, training_corpus
from strop.reward.train.ladder import climb
from strop.reward.train.loop import leads, new_network, train
from strop.store import Store, key

SHARD = 512
AMPLE_GROUPS = 5000
"""A test split this large settles gains of a point or two, so the other folds are not trained."""
ExtraCheck = Callable[[Store, RewardModel, RewardModel | None], tuple[Sequence[Constraint], dict[str, Any]]]


def feature_shards(store: Store, labels: Labels) -> list[dict[int, Example]]:
    """The labels' texts in parts that can be read anywhere, a prompt's outputs together."""
    ordered = sorted(texts_of(store, labels).items(), key=lambda item: item[1][0])
    return [dict(ordered[start : start + SHARD]) for start in range(0, len(ordered), SHARD)]


def plan_for(store: Store, labels: Labels) -> dict[str, Any]:
    """Which rungs a run on these labels may climb, in a form that a task can be given."""
    if not (inherited := _inherited(store)):
        return planning.plan(store, labels).saved()
    settings = store.settings.features
    # No setting names the features of the first format.
    if (
        not settings.climbs
        and inherited.format == FORMAT
        and FeatureSet(settings).identity != inherited.identity
    ):
        raise InputError(
            f"The goal {store.settings.train.start_from} uses the features {inherited.identity!r}, and this run "
            f"{FeatureSet(settings).identity!r}. Choose the same ones, or the preset auto, to start from it."
        )
    return planning.Plan(inherited).saved()


def cache_features(store: Store, shard: dict[int, Example], plan: dict[str, Any]) -> list[int]:
    """Cache a shard's features, and return the outputs for which that failed."""
    return gather(store, _restored(store, plan).features, shard).unread()


def method(store: Store) -> str:
    """The same for two runs that would train the same model on the same labels."""
    settings = store.settings
    parent = _parent(store)
    return str(
        key(settings.train, parent, FeatureSet(settings.features).describe(), installed_version("strop"))
    )


def recipe(store: Store, snapshot: Snapshot, control: bool = False) -> str:
    return str(key(snapshot.hash, method(store), control))


def nothing_new(store: Store, snapshot: Snapshot) -> str | None:
    """Why a scheduled run should not train on this snapshot."""
    if history.judged(store, REWARD.name, recipe(store, snapshot)):
        return "The snapshot is unchanged."
    champion = assets.champion(store, REWARD.name)
    grown = growth(store, stored(store))
    # Other settings may give a better model than the champion's, on the very same labels.
    changed = champion and not grown.verdict and champion.details.get("method") != method(store)
    if changed or grown.due(store.settings):
        return None
    return "The labels have not grown enough since the last attempt."


def train_version(
    store: Store, snapshot: Snapshot, run_id: str, control: bool = False, plan: dict[str, Any] | None = None
) -> Version:
    """Train, report to the active MLflow run, and register the model. A `control` learns from shuffled labels."""
    import mlflow

    from strop.reward.measure import report

    settings, planned = store.settings.train, _restored(store, plan or plan_for(store, snapshot.labels))
    training, validation = map((snapshot.shuffled() if control else snapshot).split, ("train", "validation"))
    test = snapshot.split("test").testable(MIN_GROUPS)
    mlflow.log_params(
        settings.model_dump()
        | {"snapshot": snapshot.hash, "labels": len(snapshot.labels)}
        | {f"extract.{name}": value for name, value in store.settings.extract.model_dump().items()}
    )
    corpus, hardened = training_corpus(store, planned.features, training, texts_of(store, snapshot.labels))
    start = partial(_start, store, _parent(store))
    climbed = climb(planned, corpus, hardened, start, settings, training, validation)
    found, corpus = climbed.fit, climbed.corpus
    mlflow.log_param("features", found.model.features.identity)
    report.log_training(store, found)

    model, sets, test_leads = found.model, held_out_sets(store), climbed.leads(test)
    picks = pick_curve(model, sets, store) if sets else {}
    held_out = some_groups(validation, SEARCH_LABELS / len(validation))
    learning = _learning_curve(store, start(corpus, hardened), corpus, hardened, held_out, found)
    groups = held_out["group_id"].to_numpy()
    advice = report.log_report(found.trained, test_leads, test, training, learning, groups, picks)
    details = {
        "recipe": recipe(store, snapshot, control),
        "advice": advice,
        "parent": _parent(store),
        "training": settings.model_dump(mode="json"),
        "control": control,
        "plan": planned.saved(),
        "ladder": list(climbed.reasons),
        "taste_since": (champion := assets.champion(store, REWARD.name))
        and champion.details.get("taste_since"),
    }
    return register(store, model, snapshot, run_id, details)


def register(
    store: Store, model: RewardModel, snapshot: Snapshot, run_id: str, details: dict[str, Any]
) -> Version:
    """Make a version of a model that learned from the snapshot, outside its test split."""
    files = model.files()
    details = details | {
        "snapshot": snapshot.hash,
        "method": method(store),
        "stored": stored(store),
    }
    return registry.register(store, REWARD, files, run_id, details, _log_model(files))


def gate_version(
    store: Store, version: Version, snapshot: Snapshot, margin: float = 0.0, extra: ExtraCheck | None = None
) -> gate.Attempt:
    """`margin` is how much a move to other features may lose. `extra` adds checks from a higher layer."""
    candidate, champion = stored_model(store, version.number), champion_model(store)
    # A champion whose embedder changed under it serves nobody, so its successor faces the first model's bar.
    rival = champion if champion and champion.features.matches(champion.description) else None
    reigning = assets.version(store, REWARD.name, rival.version) if rival and rival.version else None
    labels = unseen.unseen_by(store, reigning, unseen.served_labels(store, snapshot))
    scored = _held_out(store, version, candidate, snapshot, labels)
    # Other agents' texts, and the champion's features, have not been through validation.
    scored["incumbent"] = stored_leads(store, rival, scored) if rival else 0.0
    scored = scored.dropna(subset=["candidate", "incumbent"])
    if scored.decided().empty:
        raise InputError(
            f"No label is left that neither model learned from, so nothing can test them. {MORE}"
        )
    evidence = compare(store, candidate, rival, scored, snapshot.labels)
    constraints, notes = extra(store, candidate, rival) if extra else ((), {})
    notes |= {"snapshot": snapshot.hash, "stored": stored(store)}
    evidence = replace(
        evidence,
        constraints=(*evidence.constraints, *constraints),
        margin=margin if rival else 0,
        notes=evidence.notes | notes,
    )
    if reigning and reigning.hashes == version.hashes:
        same = Constraint("differs from the champion", None, "it is the same model")
        evidence = replace(evidence, constraints=(same,), screened_out=True)
    attempt = gate.submit(store, version, champion.version if champion else None, evidence)
    tracking.connect(store).set_tag(version.run_id, "verdict", attempt.verdict.outcome)
    return attempt


def _held_out(
    store: Store, version: Version, model: RewardModel, snapshot: Snapshot, labels: Labels
) -> Labels:
    """The labels with a `fold` and a `candidate` lead: the model's own where it can be, and else its fold's."""
    seen = labels["group_id"].isin(unseen.learned(store, version))
    own = labels[~seen]
    own = own.assign(fold=0, candidate=stored_leads(store, model, own))
    rest = labels[
        seen & (labels["split"] != "test") & ~labels["group_id"].isin(unseen.inherited(store, version))
    ]
    if rest.empty or "plan" not in version.details or own["group_id"].nunique() >= AMPLE_GROUPS:
        return own
    store = store.changed(train=version.details["training"])
    source = snapshot.shuffled() if version.details["control"] else snapshot
    texts = texts_of(store, pd.concat([source.labels, rest]))
    planned = planning.restored(store, model.features, version.details["plan"])
    corpus, hardened = training_corpus(store, planned.features, source.split("train"), texts)
    start = partial(_start, store, version.details["parent"])

    def learn(training: Labels, validation: Labels, held_out: Labels) -> np.ndarray:
        return climb(planned, corpus, hardened, start, store.settings.train, training, validation).leads(
            held_out
        )

    rest = rest.assign(fold=folds.fold_of(rest), candidate=folds.held_out_leads(source.labels, rest, learn))
    return pd.concat([own, rest])


def _parent(store: Store) -> dict[str, Any] | None:
    goal = store.settings.train.start_from
    return {"goal": goal, "version": required_model(store.changed(goal=goal)).version} if goal else None


def _inherited(store: Store) -> FeatureSet | None:
    """The features of the model that training starts from."""
    goal = store.settings.train.start_from
    return required_model(store.changed(goal=goal)).features if goal else None


def _restored(store: Store, plan: dict[str, Any]) -> planning.Plan:
    return planning.restored(store, _inherited(store) or FeatureSet(store.settings.features), plan)


def _start(store: Store, parent: dict[str, Any] | None, corpus: Corpus, training: Labels) -> MRQ:
    if parent is None:
        return new_network(corpus, training, store.settings.train)
    return stored_model(store.changed(goal=parent["goal"]), parent["version"]).network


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
