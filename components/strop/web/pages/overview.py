"""The figures on the Overview page."""

from dataclasses import dataclass

import numpy as np

from strop.release.assets import REWARD, asset_id
from strop.release.statistics import Estimate, estimate
from strop.store import Row, Store
from strop.web.pages.charts import flattened

SHOWN_VERSIONS = 20
AGREEMENT_LABELS = 500
MAPPED_OUTPUTS = 400
NAMED_SOURCES = 6
OTHER = "other"


@dataclass(frozen=True)
class Step:
    """One reward model at the gate."""

    attempt: Row
    model: Estimate
    baselines: dict[str, float]


def counts(store: Store) -> Row:
    sql = """with own as (select o.id from outputs o join prompts p on p.id = prompt_id where goal_id = %(goal)s),
                  recent as (select id from responses
                             where goal_id = %(goal)s and created_at > now() - interval '7 days')
             select (select count(*) from prompts where goal_id = %(goal)s) as prompts,
                    (select count(*) from pairs join own on own.id = output_a)
                    + (select count(*) from ratings join own on own.id = output_id) as labels,
                    (select count(*) from recent) as responses,
                    (select count(distinct id) from recent join feedback on response_id = id) as with_feedback"""
    return store.query(sql, {"goal": store.goal_id})[0]


def champions(store: Store) -> list[Row]:
    sql = """select distinct on (name) name, kind, assets.champion as version, at, actor,
                    champions[cardinality(champions) - 1] as earlier, verdict ->> 'reason' as evidence
             from assets join ledger on ledger.asset_id = assets.id and ledger.version = assets.champion
             join proposals on proposals.id = proposal_id join attempts on attempts.id = attempt_id
             where goal_id = %s and event = 'promotion' order by name, ledger.id desc"""
    return store.query(sql, [store.goal_id])


def accuracy_history(store: Store) -> tuple[str, list[Step]]:
    """What is measured, and its value for the latest versions: pairs if they have any, or else thumbs."""
    sql = """select distinct on (version) version, created_at, verdict -> 'notes' -> 'metrics' as metrics,
                    exists (select from ledger l where (l.asset_id, l.version, event)
                                                       = (a.asset_id, a.version, 'promotion')) as promoted
             from attempts a where asset_id = %s and verdict -> 'notes' ? 'metrics'
             order by version desc, id desc limit %s"""
    attempts = store.query(sql, [asset_id(store, REWARD.name), SHOWN_VERSIONS])[::-1]
    steps = [
        Step(a, Estimate(**m["accuracy"]), {"longer answer wins": m["longer_wins"]["mean"], "chance": 0.5})
        for a in attempts
        if "accuracy" in (m := a["metrics"])
    ]
    if steps:
        return "Percent of held-out pairs ordered correctly", steps
    return "Held-out thumbs, 100 × (1 − Brier score)", [
        Step(
            a,
            Estimate(**m["thumbs"]),
            {"length alone": m["thumbs_by_length"]["mean"], "base rate": m["thumbs_base_rate"]["mean"]},
        )
        for a in attempts
        if "thumbs" in (m := a["metrics"])
    ]


def agreement(store: Store) -> dict[str, Estimate]:
    """How often each kind of rater prefers the same answer as a person. Ties are left out."""
    return _champion_agreement(store) | _rater_agreement(store)


def output_map(store: Store) -> tuple[list[str], list[Row]]:
    """The sources in the legend, and a point (`x`, `y`, `series`, `source`, `text`) for recent outputs."""
    from strop.reward.features import FeatureSet

    points = store.query(
        """with recent as (
               select prompt_id, max(o.created_at) as at from outputs o join prompts p on p.id = prompt_id
               where goal_id = %(goal)s and enabled group by prompt_id having count(*) > 1
               order by at desc, prompt_id limit %(most)s)
           select prompt_id, p.text as prompt, o.text, coalesce(nullif(source, ''), 'imported') as source
           from recent join outputs o using (prompt_id) join prompts p on p.id = prompt_id
           where enabled order by at desc, prompt_id, o.id limit %(most)s""",
        {"goal": store.goal_id, "most": MAPPED_OUTPUTS},
    )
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
    from strop.reward.loading import champion_model

    if (model := champion_model(store)) is None:
        return {}
    from strop.labels.extraction import evidence, extract
    from strop.reward.measure.evaluation import label_scores
    from strop.reward.measure.metrics import baselines, correctness

    labels = extract(store)
    held_out = labels[(labels["split"] == "test") & (labels["origin"] == "people") & (labels["second"] != 0)]
    latest = evidence(held_out).nlargest(AGREEMENT_LABELS, "labelled_at")
    if latest.empty:
        return {}
    scores = {
        f"reward model {model.version}, on held-out pairs": label_scores(store, model, latest),
        "longer answer wins, on the same pairs": correctness(baselines(latest, latest)[1], latest),
    }
    return {name: estimate(found, latest["group_id"]) for name, found in scores.items()}


def _rater_agreement(store: Store) -> dict[str, Estimate]:
    """People without names are left out of their own comparison: the store keeps only votes of theirs that differ."""
    rows = store.query(
        """select other.origin, array_agg((other.preferred = person.preferred)::int) as same,
                  array_agg(group_id) as groups
           from pairs person join pairs other using (output_a, output_b)
           join outputs o on o.id = output_a join prompts p on p.id = prompt_id
           where goal_id = %s and person.origin = 'people' and 'tie' not in (person.preferred, other.preferred)
             and (other.origin <> 'people' or person.rater <> '' and person.rater < other.rater)
           group by other.origin order by other.origin""",
        [store.goal_id],
    )
    names = {"checks": "your checks", "judge": "the LLM judge", "people": "another person"}
    return {names[row["origin"]]: estimate(row["same"], row["groups"]) for row in rows}
