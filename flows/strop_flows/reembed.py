"""Move the reward model to the features that are set now."""

from strop.reward import FeatureSet, required_model
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow
from strop_flows.reward import RewardRun, learn


@flow(name="reembed")
def reembed_flow(goal: str | None = None, margin: float = 0.02) -> RewardRun:
    """Cache the new features, train on them, and propose the result if it loses less than `margin`.

    The champion names its own features, so it serves throughout. What is cached is never made twice.
    """
    with open_store(load_settings(goal)) as store:
        champion, features = required_model(store), FeatureSet(store.settings.features)
        if store.settings.features.climbs and champion.features.format == features.format:
            features = features.only(champion.features.sources)
        if features.matches(champion.description):
            return RewardRun(None, f"Reward model {champion.version} already uses the features that are set.")
        return learn(store, margin=margin)
