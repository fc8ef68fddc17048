"""Approve, reject and roll back, then bring MLflow and the user's files into line with the ledger.

The command line, the review pages, Prefect's form and the monitor all decide through here.
"""

import logging
from collections.abc import Callable

from strop.errors import StropError
from strop.release import ledger, outcomes, registry, wording
from strop.release.follow import files, mlflow_prompts, mlflow_verdicts, webhook
from strop.store import Store

log = logging.getLogger(__name__)
Follow = Callable[[Store], None]

# Each is safe to repeat, and costs one query when it has nothing to do.
FOLLOWERS: tuple[Follow, ...] = (
    files.follow_texts,
    registry.follow_champions,
    mlflow_verdicts.follow_verdicts,
    mlflow_prompts.follow_prompts,
    webhook.follow_ledger,
)


def reconcile(store: Store) -> None:
    """Finish whatever a decision still has to do. Every start calls this, so a crash only delays it."""
    for follow in FOLLOWERS:
        try:
            follow(store)
        except StropError as error:
            log.warning("%s", error)


def approve(
    store: Store, proposal_id: int, actor: str | None = None, reason: str = "", follow: Follow = reconcile
) -> ledger.Entry:
    files.check_unedited(store, proposal_id)
    entry = ledger.approve(store, proposal_id, actor, reason)
    follow(store)
    return entry


def reject(
    store: Store, proposal_id: int, actor: str | None = None, reason: str = "", follow: Follow = reconcile
) -> ledger.Entry:
    entry = ledger.reject(store, proposal_id, actor, reason)
    follow(store)
    return entry


def rollback(
    store: Store,
    name: str,
    actor: str | None = None,
    reason: str = "",
    expected: int | None = None,
    follow: Follow = reconcile,
) -> ledger.Entry:
    entry = ledger.rollback(store, name, actor, reason, expected)
    outcomes.note(outcomes.Outcome("RolledBack", wording.rollback(entry)))
    follow(store)
    return entry
