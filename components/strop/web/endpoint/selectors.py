"""What chooses among a live request's answers, loaded before any request has to wait for it."""

from dataclasses import dataclass

from strop.conversations import Prompt
from strop.release import POLICY, REWARD
from strop.settings import Settings
from strop.sharpen import Candidate, Models, Policy, Task, selecting
from strop.web.endpoint.lineup import Lineup, Reward


def live_models(settings: Settings, policy: Policy, reward: Reward | None) -> Models:
    """The reward model, and torch with it, loads only for a policy that may select by it."""
    return Models(
        settings, reward.model if reward and policy.selector in (None, "reward") else None, live=True
    )


@dataclass
class Preloader:
    settings: Settings
    done: tuple[Policy | None, Reward | None] = (None, None)

    def follow(self, lineup: Lineup) -> None:
        """Once for each pair of champions, even if it fails."""
        policy, reward = (lineup.get(asset.name, lineup.champions) for asset in (POLICY, REWARD))
        if policy and (policy, reward) != self.done:
            self.done, task = (policy, reward), Task(Prompt("Hello"))
            scorer = selecting(policy, task, live_models(self.settings, policy, reward))
            # Its reader loads with the first text. The user's own scorer is never shown a made-up one.
            if scorer.identity.kind == "reward":
                scorer.score(task, [Candidate("Hello")])
