"""The scheduled benchmark of an agent."""

from prefect import flow, task

from strop.behaviour.cases import load_cases
from strop.evolve.guidance import benchmark_guidance
from strop.settings import load_settings
from strop.store import open_store


@flow(name="benchmark")
def benchmark_flow(goal: str | None = None) -> int | None:
    """The run's number. Without `agent.benchmarks` or `agent.target` there is no agent, and nothing runs."""
    settings = load_settings(goal)
    if not (settings.agent.benchmarks or settings.agent.target):
        return None
    cases = task(load_cases)(settings.agent.benchmarks)
    with open_store(settings) as store:
        return task(benchmark_guidance)(store, cases).id
