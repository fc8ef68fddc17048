"""Logged requests as tasks to tune on, and how many of them a policy would reach."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from strop.conversations import Logged, Split, logged
from strop.release import Estimate, estimate
from strop.sharpen.callers import CallerTask
from strop.sharpen.policy import Policy
from strop.store import Store

# An application's prompts change, so older requests are taken only if these are too few.
RECENT = timedelta(days=30)
# A question that many ask must not crowd out the others.
PER_GROUP = 3
SURVEYED = 1000


@dataclass(frozen=True)
class Reach:
    """What a policy would do with the latest logged requests."""

    open: Estimate
    """The share that it would sharpen."""
    left_alone: dict[str, int]
    """How many it would not, for each reason, the commonest first."""

    def notes(self) -> dict[str, str]:
        total = self.open.n
        reasons = [f"{count:,} because {reason}" for reason, count in self.left_alone.items()]
        found = {"traffic": f"it would sharpen {self.open.mean:.0%} of the last {total:,} logged requests"}
        return found | ({"left alone": "; ".join(reasons[:8])} if reasons else {})


def logged_tasks(store: Store, split: Split) -> list[CallerTask]:
    """A fixed draw of the split's requests that a policy for `chat.model` could sharpen."""
    chat, wanted = store.settings.chat, store.settings.sharpen.held_out
    any_policy, tasks = Policy(model=chat.model, temperature=chat.temperature), []
    for latest in logged(store, limit=1):
        for since in (latest.at - RECENT, None):
            drawn = logged(
                store, split=split, since=since, limit=4 * wanted, sample=True, per_group=PER_GROUP
            )
            # The same request twice would be answered from one recording, and count as two.
            tasks = list(
                {r.prompt.text: _task(store, r) for r in drawn if not _reason(store, r, any_policy)}.values()
            )
            if len(tasks) >= wanted:
                break
    return tasks[:wanted]


def reach(store: Store, policy: Policy) -> Reach | None:
    """None if nothing is logged."""
    if not (latest := logged(store, limit=SURVEYED)):
        return None
    reasons = [_reason(store, response, policy) for response in latest]
    share = estimate([not reason for reason in reasons], [response.conversation for response in latest])
    return Reach(share, dict(Counter(filter(None, reasons)).most_common()))


def _task(store: Store, response: Logged) -> CallerTask:
    """An imported request is put to `chat.model`, whichever model answered it then."""
    served = response.source == "served" and store.settings.chat.kind != "local"
    return CallerTask(
        response.prompt,
        group_id=response.group,
        messages=response.sent,
        options=response.options,
        protocol="ollama" if response.protocol == "ollama" else "openai",
        model=response.model if served else store.settings.chat.model,
    )


def _reason(store: Store, response: Logged, policy: Policy) -> str | None:
    return (
        "its caller opts out"
        if response.sharpening == "declined"
        else _task(store, response).passed_over(policy)
    )
