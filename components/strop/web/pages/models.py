"""The Models page: how well the reward model and the rewriting templates do."""

import threading
from dataclasses import dataclass

import numpy as np
from fastapi import APIRouter
from starlette.responses import Response

from strop.conversations import recent_rivals
from strop.labels import agreement_with_people
from strop.release import REWARD, Estimate, estimate, history
from strop.sharpen import stored_standings
from strop.store import Row, Store
from strop.web.pages import charts
from strop.web.pages.plain import FIGURES
from strop.web.pages.visit import Visiting, Width

router = APIRouter()
# Panels that run a model take turns, so a reload finds the first visit's vectors cached.
_modelling = threading.Lock()
SHOWN_VERSIONS = 20
AGREEMENT_LABELS = 500
MAPPED_OUTPUTS = 400
NAMED_SOURCES = 6
OTHER = "other"
RATERS = {"checks": "your checks", "judge": "the LLM judge", "people": "another person"}
# For each measure, the figures that stand beside it. Guessing has none, since it always scores a half.
BASELINES: dict[str, dict[str, str | None]] = {
    "accuracy": {"always picking the longer answer": "longer_wins", "guessing": None},
    "thumbs_ranked": {"going by length alone": "thumbs_ranked_by_length", "guessing": None},
    "thumbs": {"going by length alone": "thumbs_by_length", "expecting the usual": "thumbs_base_rate"},
}


@dataclass(frozen=True)
class Measured:
    """One reward model at the gate."""

    attempt: Row
    model: Estimate
    baselines: dict[str, float]


@router.get("/models")
def show_models(visit: Visiting) -> Response:
    measure, steps = accuracy_history(visit.store)
    return visit.page("models", measure=measure, steps=steps, standings=stored_standings(visit.store))


@router.get("/panels/accuracy")
def show_accuracy(visit: Visiting, width: Width = 540) -> Response:
    measure, steps = accuracy_history(visit.store)
    if not steps:
        return visit.page("panel", content="")
    names = [f"version {step.attempt['version']}" for step in steps]
    baselines = list(zip(*(step.baselines.values() for step in steps), strict=True))
    chart = charts.shares(measure, names, [step.model for step in steps], (), width, baselines)
    return visit.page("panel", content=chart)


@router.get("/panels/agreement")
def show_agreement(visit: Visiting) -> Response:
    with _modelling:
        return visit.page("agreement", agreement=agreement(visit.store))


@router.get("/panels/map")
def show_map(visit: Visiting, width: Width = 540) -> Response:
    with _modelling:
        sources, points = output_map(visit.store)
    places = np.array([(point["x"], point["y"]) for point in points])
    tips = [f"{point['source']}: {point['text'][:200]}" for point in points]
    series = [point["series"] for point in points]
    chart = charts.scattered("Recent answers", places, series, tips, width) if points else ""
    return visit.page("map", sources=sources, points=points, chart=chart)


def accuracy_history(store: Store) -> tuple[str, list[Measured]]:
    """What is measured, and its value for the latest versions: pairs if they have any, or else thumbs."""
    attempts = history.measured(store, REWARD.name, SHOWN_VERSIONS)
    for name, baselines in BASELINES.items():
        steps = [
            Measured(
                attempt,
                Estimate(**found[name]),
                {title: found[key]["mean"] if key else 0.5 for title, key in baselines.items()},
            )
            for attempt in attempts
            if name in (found := attempt["metrics"])
        ]
        if steps:
            return FIGURES[name], steps
    return "", []


def agreement(store: Store) -> dict[str, Estimate]:
    """How often each kind of rater prefers the same answer as a person. Ties are left out."""
    raters = {
        RATERS[row["origin"]]: estimate(row["same"], row["groups"]) for row in agreement_with_people(store)
    }
    return _champion_agreement(store) | raters


def output_map(store: Store) -> tuple[list[str], list[Row]]:
    """The sources in the legend, and a point (`x`, `y`, `series`, `source`, `text`) for recent outputs."""
    from strop.reward import FeatureSet

    points = recent_rivals(store, MAPPED_OUTPUTS)
    if not points:
        return [], []
    texts, prompts, owners, sources = (
        [p[name] for p in points] for name in ("text", "prompt", "prompt_id", "source")
    )
    vectors = FeatureSet(store.settings.features).embedder.embed(texts, store, prompts)
    names, sizes = np.unique(sources, return_counts=True)
    named = names[np.argsort(-sizes, kind="stable")][:NAMED_SOURCES].tolist()
    for point, (x, y) in zip(points, _flattened(np.nan_to_num(vectors.astype(float)), owners), strict=True):
        point |= {"x": x, "y": y, "series": [*named, point["source"]].index(point["source"])}
    return named + [OTHER] * (len(names) > len(named)), points


def _champion_agreement(store: Store) -> dict[str, Estimate]:
    from strop.reward import champion_model

    if (model := champion_model(store)) is None:
        return {}
    from strop.labels import extract
    from strop.reward import baselines, correctness, label_scores

    labels = extract(store)
    held_out = labels[(labels["split"] == "test") & (labels["origin"] == "people")]
    latest = held_out.pairs().testable().nlargest(AGREEMENT_LABELS, "labelled_at")
    if latest.empty:
        return {}
    scores = {
        f"reward model {model.version}, on pairs that it never saw": label_scores(store, model, latest),
        "always picking the longer answer, on the same pairs": correctness(
            baselines(latest, latest)[1], latest
        ),
    }
    return {name: estimate(found, latest["group_id"]) for name, found in scores.items()}


def _flattened(vectors: np.ndarray, owners: list[int]) -> np.ndarray:
    """Each vector's place from -1 to 1 on the two main axes of difference from its owner's other vectors."""
    _, index, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(totals, index, vectors)
    left, strengths, _ = np.linalg.svd(vectors - (totals / sizes[:, None])[index], full_matrices=False)
    places = left[:, :2] * strengths[:2]
    # Squeezed at the edges, so that one outlier does not crowd the rest into the middle.
    return np.tanh(places / (2.5 * places.std(axis=0) + 1e-6))
