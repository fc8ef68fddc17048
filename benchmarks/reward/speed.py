"""Time from import to a model, texts embedded a second, and scoring from the cache, beside the reference.

Cold feature time is measured on a share of the prompts, the same for every row, and scaled up by characters.
Everything else is measured whole.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import requests
import torch

from benchmarks.reward.folds import HUMAN, Labelled, labelled
from benchmarks.reward.reference import MOST_PAIRS, train_reference
from benchmarks.reward.rivals import ordered
from benchmarks.workspace import CACHE, data
from strop.llm.weights import checkpoint
from strop.reward.corpus import liked, spoiled
from strop.reward.evidence import PROBED_ORIGINALS
from strop.reward.features import Example, FeatureSet
from strop.reward.features.embedding import unit
from strop.reward.features.local_embedder import LocalEmbedder
from strop.reward.loading import stored_model
from strop.settings.reward import FeatureSettings
from strop.store import Store, key
from strop_flows.stack import processes
from tests import real_ollama

MXBAI = "mixedbread-ai/mxbai-embed-large-v1"
SCORED = 2000


def measure(store: Store, presets: list[str], share: float) -> dict[str, dict[str, dict[str, Any]]]:
    found = labelled(store, HUMAN)
    examples = list(found.texts.values())
    sample = [example for example in examples if key("timing", example[0]) % 10_000 < share * 10_000]
    texts = _distinct(sample)
    vectors, embedding_seconds = _reference_embedding(texts)
    reference = embedding_seconds * _size(examples) / _size(sample) + _timed(
        lambda: _reference_training(found)
    )
    cold: dict[str, dict[str, Any]] = {"reference recipe": {"seconds": round(reference), "faster by": 1.0}}
    scoring = {"reference recipe": {"outputs/s": _reference_scoring(store, examples[:SCORED])}}
    for preset in presets:
        warm, version = _command_seconds(store, preset)
        features = FeatureSet(FeatureSettings.model_validate({"preset": preset}))
        features.vectors([("Load", "the models.")])
        reading = _timed(features.vectors, sample) * _size(examples + _spoiled(found)) / _size(sample)
        cold[f"strop {preset}"] = {
            "seconds": round(warm + reading),
            "faster by": reference / (warm + reading),
            "rerun with 1% new, share of cold": (warm + reading / 100) / (warm + reading),
        }
        rate = SCORED / _timed(stored_model(store, version).score, examples[:SCORED], store)
        scoring[f"strop {preset}"] = {
            "outputs/s": rate,
            "faster by": rate / scoring["reference recipe"]["outputs/s"],
        }
    return {
        f"Cold import to model (features timed on {len(sample)} outputs)": cold,
        f"mxbai ({len(texts)} texts)": _same_embedder(texts, vectors, embedding_seconds),
        "Scoring from cached features": scoring,
    }


def _timed(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _distinct(examples: Sequence[Example]) -> list[str]:
    return sorted({text for example in examples for text in example if text.strip()})


def _size(examples: Sequence[Example]) -> int:
    return sum(map(len, _distinct(examples)))


def _spoiled(found: Labelled) -> list[Example]:
    """The made-up outputs that a run also reads: those for training, and as many for the gate's probes."""
    training = found.labels[found.labels["split"] == "train"]
    probed = liked(found.labels, PROBED_ORIGINALS)
    return [example for labels in (training, probed) for example in spoiled(labels, found.texts)[1].values()]


def _command_seconds(store: Store, preset: str) -> tuple[float, int]:
    """`strop import` and `strop run` in a new goal with features cached, Prefect's start included."""
    environment = os.environ | {"STROP_HOME": str(store.settings.home)}

    def strop(*arguments: object) -> Any:
        command = [sys.executable, "-m", "strop_flows.cli", *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    # The first run fills the cache, and its model is the one that is timed at scoring.
    version = strop("run", "--preset", preset)["version"]
    processes.stop(store.settings, "prefect")
    goal, started = f"timing {time.time()}", time.perf_counter()
    strop("import", *map(data, HUMAN), "--goal", goal)
    strop("run", "--preset", preset, "--goal", goal)
    return time.perf_counter() - started, version


def _reference_embedding(texts: list[str]) -> tuple[list[Any], float]:
    with tempfile.TemporaryDirectory(dir=CACHE) as home, real_ollama.serving(home) as url:
        real_ollama.create(url, "mxbai", MXBAI)

        def embed(text: str) -> Any:
            reply = requests.post(f"{url}/api/embeddings", json={"model": "mxbai", "prompt": text})
            return reply.json().get("embedding")

        assert embed("Load the model.")
        started = time.perf_counter()
        return [embed(text) for text in texts], time.perf_counter() - started


def _reference_training(found: Labelled) -> None:
    """On random vectors of mxbai's size: the time does not depend on their values."""
    pairs = min(MOST_PAIRS, len(ordered(found.labels, found.texts)[0]))
    train_reference(*np.random.default_rng(0).normal(size=(3, pairs, 1024)))


def _reference_scoring(store: Store, examples: list[Example]) -> float:
    """One query for each text and one pass for each output. Its retraining before every use is left out."""
    rng = np.random.default_rng(0)
    model = train_reference(*rng.normal(size=(3, 16, 1024)))
    with store.transaction() as connection:
        connection.execute(
            "create temporary table embeddings (key bigint primary key, vector vector) on commit drop"
        )
        for text in {text for example in examples for text in example}:
            connection.execute(
                "insert into embeddings values (%s, %s::vector)", [key(text), rng.random(1024).tolist()]
            )

        def look_up(text: str) -> np.ndarray:
            (row,) = connection.execute("select vector from embeddings where key = %s", [key(text)])
            return np.array(json.loads(row["vector"]))

        return len(examples) / _timed(lambda: [model.score(look_up(p), look_up(o)) for p, o in examples])


def _same_embedder(texts: list[str], theirs: list[Any], their_seconds: float) -> dict[str, dict[str, Any]]:
    embedder = LocalEmbedder(MXBAI)
    embedder.encode(["Load the model."])
    seconds = _timed(embedder.encode, texts)
    # Longer texts are read in pieces, which plain float32 inference does not do.
    short = [text for text in texts if len(text) < 500][:12]
    tokenizer, model = checkpoint(MXBAI).tokenizer(), checkpoint(MXBAI).backbone().float().cpu()
    with torch.no_grad():
        exact = np.stack([model(**tokenizer(text, return_tensors="pt"))[0][0, 0].numpy() for text in short])
    return {
        "Ollama, a request each": {
            "texts/s": len(texts) / their_seconds,
            "failed": sum(not v for v in theirs),
        },
        "strop": {
            "texts/s": len(texts) / seconds,
            "faster by": their_seconds / seconds,
            "least cosine to float32": float((unit(embedder.encode(short)) * unit(exact)).sum(1).min()),
        },
    }
