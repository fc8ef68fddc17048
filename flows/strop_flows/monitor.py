"""The hourly check of every champion."""

from prefect import get_run_logger, task

from strop.errors import ServiceError
from strop.monitoring import Checkup, check_goal, summary
from strop.release import decisions, mlflow_repair, outcomes, schedules
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow


@flow(name="monitor")
def monitor_flow(goal: str | None = None) -> dict[str, Checkup]:
    """Check the champions of one goal, or of all. It fails, at the end, if any could not be checked."""
    with open_store(load_settings()) as store:
        decisions.reconcile(store)
        goals = [goal] if goal else store.goals()
        reports = {name: task(check_goal)(store.changed(goal=name)) for name in goals}
        try:
            task(mlflow_repair.repair)(store)
        except ServiceError as error:
            outcomes.note(outcomes.Outcome("Warning", str(error)))
        if not goal:
            schedules.finished(store, "monitor")
        schedules.note(store, "monitor", {name: r.errors + r.warnings for name, r in reports.items()})
    for name, report in reports.items():
        for look in report.looks:
            get_run_logger().info("%s: %s", name, summary(look))
        for warning in report.warnings:
            outcomes.note(outcomes.Outcome("Warning", f"Goal {name}. {warning}"))
    if errors := [error for report in reports.values() for error in report.errors]:
        raise ServiceError(" ".join(errors))
    return reports
