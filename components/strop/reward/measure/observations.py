"""What a reward model gives the monitor: its scores beside its predecessor's, on labels that came later."""

from strop.labels import Labels, extract
from strop.release import monitor
from strop.reward.measure.evaluation import label_scores
from strop.reward.model import RewardModel
from strop.reward.train.corpus import gather, texts_of
from strop.store import Store

# After a large import, the rest waits for later looks.
GROUPS_PER_LOOK = 2000


def new_observations(
    store: Store, promotion: monitor.Promotion, champion: RewardModel, predecessor: RewardModel
) -> list[monitor.Observation]:
    """Each model's mean score on each group that has not been observed yet, in order of arrival."""
    labels = extract(store).testable()
    entered = [found.group_key for found in monitor.observed(store, promotion)]
    labels = labels[(labels["labelled_at"] > promotion.at) & ~labels["group_id"].isin(entered)]
    labels = labels.sort_values(["labelled_at", "group_id"])
    labels = labels[labels["group_id"].isin(labels["group_id"].unique()[:GROUPS_PER_LOOK])]
    for model in (champion, predecessor):
        labels = labels if labels.empty else _readable(store, model, labels)
    if labels.empty:
        return []
    scores = labels[["group_id"]].assign(
        champion=label_scores(store, champion, labels), predecessor=label_scores(store, predecessor, labels)
    )
    return [monitor.Observation(*row) for row in scores.groupby("group_id", sort=False).mean().itertuples()]


def _readable(store: Store, model: RewardModel, labels: Labels) -> Labels:
    """One text that the embedder refuses must not blind the monitor to all the others."""
    corpus = gather(store, model.features, texts_of(store, labels))
    return labels[~labels.involves(corpus.unread())]
