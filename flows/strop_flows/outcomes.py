"""A flow whose run says what came of it: in its state's name, its message, and a report."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

import prefect
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.runtime import flow_run
from prefect.states import Completed, State

from strop.release import Outcome, outcomes, wording
from strop.settings import load_settings
from strop.store import open_store

P = ParamSpec("P")
R = TypeVar("R")
# Of several outcomes, the one that comes first here names the run.
URGENT = ("RolledBack", "Proposed", "Promoted", "Warning", "Worse", "Inconclusive")

_unshown: dict[UUID, list[Outcome]] = {}


def flow(name: str, **options: Any) -> Callable[[Callable[P, R]], prefect.Flow[P, R]]:
    """Prefect's `flow`. Verdicts and rollbacks show by themselves, and `outcomes.note` adds anything else."""

    def decorate(steps: Callable[P, R]) -> prefect.Flow[P, R]:
        @wraps(steps)
        def watched(*arguments: P.args, **named: P.kwargs) -> R:
            with outcomes.watching() as noted:
                try:
                    result = steps(*arguments, **named)
                except Exception:
                    # One goal's failure must not hide another's proposal.
                    _publish(noted)
                    raise
            if found := _publish(noted):
                _unshown[UUID(flow_run.id)] = found
            return result

        return prefect.flow(name=name, on_completion=[_show], **options)(watched)

    return decorate


def _publish(noted: list[Outcome | int]) -> list[Outcome]:
    found = [item if isinstance(item, Outcome) else _publish_verdict(item) for item in noted]
    for outcome in found:
        logger = prefect.get_run_logger()
        (logger.warning if outcome.name in ("RolledBack", "Warning") else logger.info)("%s", outcome.message)
    return found


def _publish_verdict(attempt_id: int) -> Outcome:
    with open_store(load_settings()) as store:
        found = outcomes.judged(store, attempt_id)
    page = wording.page_url(store.settings, found.proposal) if found.proposal else None
    create_markdown_artifact(wording.markdown(found, {f"Proposal {found.proposal}": page}), key="verdict")
    message = f"Goal {found.goal}. {wording.sentence(found)}"
    if not page:
        return Outcome(found.verdict.outcome.capitalize(), message)
    return Outcome("Promoted" if found.status == "approved" else "Proposed", f"{message} {page}")


def _show(flow: Any, flow_run: FlowRun, state: Any) -> None:
    """A flow that returned the state itself could not also return its result."""
    if found := _unshown.pop(flow_run.id, None):
        found.sort(key=lambda outcome: [*URGENT, outcome.name].index(outcome.name))
        named: State = Completed(name=found[0].name, message=" ".join(outcome.message for outcome in found))
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run.id, named, force=True)
