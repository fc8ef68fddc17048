"""The figures on the Overview page."""

from dataclasses import dataclass

import numpy as np

from strop.conversations import recent_rivals
from strop.labels import agreement_with_people
from strop.release import REWARD, Estimate, estimate, history
from strop.store import Row, Store
from strop.web.pages.charts import flattened

SHOWN_VERSIONS = 20
AGREEMENT_LABELS = 500
MAPPED_OUTPUTS = 400
NAMED_SOURCES = 6
OTHER = "other"
RATERS = {"checks": "your checks", "judge": "the LLM judge", "people": "another person"}


@dataclass(frozen=True)
class Measured:
    """One reward model at the gate."""

    attempt: Row
    model: Estimate
    baselines: dict[str, float]


def accuracy_history(store: Store) -> tuple[str, list[Measured]]:
    """What is measured, and its value for the latest versions: pairs if they have any, or else thumbs."""
    attempts = history.measured(store, REWARD.name, SHOWN_VERSIONS)
    steps = [
        Measured(
            a, Estimate(**m["accuracy"]), {"longer answer wins": m["longer_wins"]["mean"], "chance": 0.5}
        )
        for a in attempts
        if "accuracy" in (m := a["metrics"])
    ]
    if steps:
        return "Percent of held-out pairs ordered correctly", steps
    return "Held-out thumbs, 100 × (1 − Brier score)", [
        Measured(
            a,
            Estimate(**m["thumbs"]),
            {"length alone": m["thumbs_by_length"]["mean"], "base rate": m["thumbs_base_rate"]["mean"]},
        )
        for a in attempts
        if "thumbs" in (m := a["metrics"])
    ]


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
    for point, (x, y) in zip(points, flattened(np.nan_to_num(vectors.astype(float)), owners), strict=True):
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
        f"reward model {model.version}, on held-out pairs": label_scores(store, model, latest),
        "longer answer wins, on the same pairs": correctness(baselines(latest, latest)[1], latest),
    }
    return {name: estimate(found, latest["group_id"]) for name, found in scores.items()}
