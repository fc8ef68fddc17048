"""The scheduled benchmark of an agent."""

from prefect import task

from strop.behaviour import load_cases
from strop.evolve import current_guidance
from strop.settings import load_settings
from strop.store import open_store
from strop_flows.outcomes import flow
from strop_flows.shards import map_shards

SHARD_CASES = 16


@flow(name="benchmark")
def benchmark_flow(goal: str | None = None) -> int | None:
    """The run's number. Without `agent.benchmarks` or `agent.target` there is no agent, and nothing runs."""
    settings = load_settings(goal)
    if not (settings.agent.benchmarks or settings.agent.target):
        return None
    cases = task(load_cases)(settings.agent.benchmarks, by=settings.scorer.by)
    with open_store(settings) as store:
        guidance, count = current_guidance(store), max(1, len(cases) // SHARD_CASES)
        shards = map_shards(store, guidance.run_cases, [cases[start::count] for start in range(count)])
        return guidance.record(store, [result for shard in shards for result in shard]).id
