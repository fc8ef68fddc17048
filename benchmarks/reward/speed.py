"""Time from import to a model, and texts embedded a second, beside the reference.

The reference's embedding is timed on a share of the prompts, and scaled up by characters. Everything else is
measured whole.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import requests
import torch

from benchmarks.reward.folds import HUMAN, Labelled, labelled
from benchmarks.reward.reference import MOST_PAIRS, train_reference
from benchmarks.reward.rivals import ordered
from benchmarks.timing.clock import command
from benchmarks.workspace import CACHE, data
from strop.llm.local.weights import checkpoint
from strop.reward.features import Example
from strop.reward.features.embedding import unit
from strop.reward.features.local_embedder import LocalEmbedder
from strop.store import Store, key
from tests import real_ollama

MXBAI = "mixedbread-ai/mxbai-embed-large-v1"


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
    for preset in presets:
        seconds, again = _in_a_new_home(preset)
        cold[f"strop {preset}"] = {
            "seconds": round(seconds),
            "faster by": reference / seconds,
            "rerun with 1% new, seconds": round(again),
            "share of cold": again / seconds,
        }
    return {
        f"Cold import to model (the reference timed on {len(sample)} outputs)": cold,
        f"mxbai ({len(texts)} texts)": _same_embedder(texts, vectors, embedding_seconds),
    }


def _timed(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _distinct(examples: Sequence[Example]) -> list[str]:
    return sorted({text for example in examples for text in example if text.strip()})


def _size(examples: Sequence[Example]) -> int:
    return sum(map(len, _distinct(examples)))


def _in_a_new_home(preset: str) -> tuple[float, float]:
    """Seconds for `strop import` and `strop run` with every server's first start, and again with 1% more pairs."""
    lines = [line for name in HUMAN for line in data(name).read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        home, new = Path(folder) / "home", Path(folder) / "new.jsonl"
        others = data("preferences/llmbar.jsonl").read_bytes().splitlines()
        new.write_bytes(b"\n".join(others[: len(lines) // 100]))

        strop = partial(command, "", STROP_HOME=str(home))

        def learn(*files: Path) -> None:
            strop("import", *files)
            strop("run", "--preset", preset)

        try:
            return _timed(learn, *map(data, HUMAN)), _timed(learn, new)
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
