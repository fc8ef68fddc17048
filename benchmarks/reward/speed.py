"""Time from import to a model, and texts embedded a second, beside the reference.

The reference embeds a share of the prompts. Its time is scaled up by characters, and its accuracy is that on
those same vectors. Everything else is measured whole.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import requests
import torch

from benchmarks.reward.folds import FOLDS, HUMAN, Labelled, fold_of, labelled
from benchmarks.reward.reference import MOST_PAIRS, train_reference
from benchmarks.reward.rivals import ordered
from benchmarks.timing.clock import command
from benchmarks.workspace import CACHE, data
from strop.llm.local.arithmetic import quickest
from strop.llm.local.weights import checkpoint
from strop.release.statistics import difference, estimate
from strop.reward.features import Example
from strop.reward.features.embedding import unit
from strop.reward.features.local_embedder import LocalEmbedder
from strop.reward.features.reader import Reader
from strop.reward.measure import metrics
from strop.reward.train import linear
from strop.reward.train.corpus import Corpus
from strop.settings.reward import Precision, ReaderSettings
from strop.store import Store, key
from tests import real_ollama

READ, TURN = 96, 8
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
    cold: dict[str, dict[str, Any]] = {
        "reference recipe": {"seconds": round(reference), "faster by": 1.0}
        | _reference_accuracy(found, dict(zip(texts, vectors, strict=True)))
    }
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


def reader(store: Store) -> dict[str, dict[str, dict[str, Any]]]:
    """Processor time for the same texts, taken in turns so that a busy machine slows each way alike."""
    examples = sorted(labelled(store, HUMAN).texts.values(), key=lambda example: key("timing", example[0]))[
        :READ
    ]
    ways: dict[str, Precision | None] = {"format 1": None, "int8": "int8", "float32": "float32"}
    readers = {name: Reader(ReaderSettings(), precision) for name, precision in ways.items()}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for start in (0, *range(0, READ, TURN)):
        for name, way in readers.items():
            started = time.process_time()
            way.vectors(examples[start : start + TURN], None)
            seconds[name].append(time.process_time() - started)
    # The first turn loaded the models.
    table = {name: np.array(own[1:]) for name, own in seconds.items()}
    draws = np.random.default_rng(0).integers(READ // TURN, size=(1000, READ // TURN))
    rows: dict[str, dict[str, Any]] = {}
    for name, own in table.items():
        low, high = np.quantile(table["format 1"][draws].sum(1) / own[draws].sum(1), [0.025, 0.975])
        faster = f"{table['format 1'].sum() / own.sum():.2f} [{low:.2f}, {high:.2f}]"
        rows[name] = {"outputs a processor second": READ / own.sum(), "faster by": faster}
    pandalm, right = labelled(store.changed(goal="pandalm"), HUMAN[1:2]), {}
    labels, ids = pandalm.labels, pd.Index(list(pandalm.texts))
    decided = labels.testable()
    for name in ("format 1", "int8"):
        texts = list(pandalm.texts.values())
        corpus = Corpus(ids, texts, readers[name].every(texts, store))
        leads = linear.fit_line(corpus, labels, linear.standardiser(corpus, labels)).held_out
        right[name] = metrics.correctness(leads[decided.index], decided)
        rows[name]["PandaLM, by a line"] = estimate(right[name], decided["group_id"])
        rows[name]["over format 1"] = difference(right[name], right["format 1"], decided["group_id"])
    return {f"The small reader on {READ} outputs": rows}


def _reference_accuracy(found: Labelled, vectors: dict[str, Any]) -> dict[str, Any]:
    def embedded(ids: pd.Series, part: int) -> np.ndarray:
        return np.array([vectors[found.texts[i][part]] for i in ids])

    read = [i for i, example in found.texts.items() if all(vectors.get(text) for text in example)]
    pairs = found.labels.testable().pairs().winner_first()
    pairs = pairs[pairs["first"].isin(read) & pairs["second"].isin(read)]
    prompts, winners, losers = (
        embedded(pairs["first"], 0),
        embedded(pairs["first"], 1),
        embedded(pairs["second"], 1),
    )
    right = np.zeros(len(pairs))
    for number in range(FOLDS):
        test = np.asarray(fold_of(pairs["group_id"]) == number)
        model = train_reference(prompts[~test], winners[~test], losers[~test])
        right[test] = model.score(prompts[test], winners[test]) > model.score(prompts[test], losers[test])
    longer = pairs["first_length"] > pairs["second_length"]
    return {
        "accuracy": estimate(right, pairs["group_id"]),
        "longer wins": estimate(longer, pairs["group_id"]),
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
            strop("run", "--preset", "auto" if preset == "default" else preset)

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
    embedder = LocalEmbedder(MXBAI, quickest())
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
