"""Time from import to a model, texts embedded a second, and scoring from the cache, beside the reference.

The reference's embedding is timed on a share of the prompts, and scaled up by characters. Everything else is
measured whole.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import requests
import torch

from benchmarks.reward.folds import HUMAN, Labelled, labelled
from benchmarks.reward.reference import MOST_PAIRS, train_reference
from benchmarks.reward.rivals import ordered
from benchmarks.workspace import CACHE, data
from strop.llm.weights import checkpoint
from strop.reward.features import Example
from strop.reward.features.embedding import unit
from strop.reward.features.local_embedder import LocalEmbedder
from strop.reward.loading import stored_model
from strop.settings import Settings
from strop.store import Store, key, open_store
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
        seconds, again, rate = _in_a_new_home(preset, examples[:SCORED])
        cold[f"strop {preset}"] = {
            "seconds": round(seconds),
            "faster by": reference / seconds,
            "rerun with 1% new, seconds": round(again),
            "share of cold": again / seconds,
        }
        scoring[f"strop {preset}"] = {
            "outputs/s": rate,
            "faster by": rate / scoring["reference recipe"]["outputs/s"],
        }
    return {
        f"Cold import to model (the reference timed on {len(sample)} outputs)": cold,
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


def _in_a_new_home(preset: str, examples: list[Example]) -> tuple[float, float, float]:
    """Seconds for `strop import` and `strop run`, with every server's first start; seconds for both again with
    1% more pairs; and outputs scored a second from the cache.
    """
    lines = [line for name in HUMAN for line in data(name).read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        home, new = Path(folder) / "home", Path(folder) / "new.jsonl"
        others = data("preferences/llmbar.jsonl").read_bytes().splitlines()
        new.write_bytes(b"\n".join(others[: len(lines) // 100]))

        def strop(*arguments: object) -> None:
            command = [sys.executable, "-m", "strop_flows.cli", *map(str, arguments)]
            subprocess.run(command, env=os.environ | {"STROP_HOME": str(home)}, check=True, stdout=sys.stderr)

        def learn(*files: Path) -> None:
            strop("import", *files)
            strop("run", "--preset", preset)

        try:
            cold, again = _timed(learn, *map(data, HUMAN)), _timed(learn, new)
            with open_store(Settings(home=home)) as store:
                model = stored_model(store, 1)
                model.score(examples, store)
                return cold, again, len(examples) / _timed(model.score, examples, store)
        finally:
            strop("down")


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
