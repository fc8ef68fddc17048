"""Benchmark an agent: pass rates by category, kept in Postgres and MLflow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from psycopg.types.json import Json
from pydantic import TypeAdapter

from strop.behaviour.trials import Result
from strop.errors import InputError
from strop.llm import Call
from strop.release import Estimate, estimate, tracking
from strop.store import Store, key

EXAMPLES = 3
RESULT = TypeAdapter(Result)


@dataclass(frozen=True)
class Outcomes:
    passed: int
    failed: int
    errors: int
    pass_rate: Estimate | None
    """Errors are no part of it, and repeats and variants of a case are one cluster."""


@dataclass(frozen=True)
class FailedCase:
    id: str
    category: str
    outcome: str
    cause: str
    detail: str
    prompt: str
    answer: str
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Benchmark:
    id: int
    at: datetime
    agent: str
    guidance: int | None
    """The champion guidance's version at the time."""
    cases: int
    overall: Outcomes
    categories: dict[str, Outcomes]
    failures: list[FailedCase]
    """One for each case that failed or met an error."""


def record_benchmark(store: Store, results: Sequence[Result], agent: str, version: int | None) -> Benchmark:
    with tracking.run(store, "bench") as run_id:
        benchmark = stored_benchmark(store, _save(store, results, agent, version, run_id))
        _log(benchmark, {result.case.id for result in results if result.case.conversation})
    return benchmark


def stored_benchmark(store: Store, number: int | None = None) -> Benchmark:
    """One of the goal's benchmark runs, or its latest."""
    known = store.query("select * from benchmarks where goal_id = %s order by id desc", [store.goal_id])
    row = next((row for row in known if number in (None, row["id"])), None)
    if row is None:
        recent = ", ".join(str(row["id"]) for row in known[:10])
        remedy = f"The latest are {recent}." if known else "`strop bench` makes one."
        raise InputError(f"There is no benchmark run{'' if number is None else f' {number}'}. {remedy}")
    rows = store.query(
        "select result from benchmark_results where benchmark_id = %s order by id", [row["id"]]
    )
    results = [RESULT.validate_python(found["result"]) for found in rows]
    names = dict.fromkeys(result.case.category for result in results)
    return Benchmark(
        id=row["id"],
        at=row["created_at"],
        agent=row["agent"],
        guidance=row["guidance"],
        cases=len({result.case.id for result in results}),
        overall=tally(results),
        categories={name: tally([r for r in results if r.case.category == name]) for name in names},
        failures=list({r.case.id: _example(r) for r in results if r.outcome != "passed"}.values()),
    )


def tally(results: Sequence[Result]) -> Outcomes:
    scored = [result for result in results if result.outcome != "error"]
    passes = [result.outcome == "passed" for result in scored]
    rate = estimate(passes, [result.case.cluster for result in scored]) if scored else None
    return Outcomes(sum(passes), len(scored) - sum(passes), len(results) - len(scored), rate)


def _example(result: Result) -> FailedCase:
    case, run = result.case, result.run
    answer, calls = (run.answer, run.calls) if run else ("", ())
    return FailedCase(
        case.id, case.category, result.outcome, result.cause, result.detail, case.prompt, answer, calls
    )


def _save(store: Store, results: Sequence[Result], agent: str, version: int | None, run_id: str) -> int:
    with store.transaction() as connection:
        store.add_goal(connection)
        (row,) = connection.execute(
            "insert into benchmarks (goal_id, agent, guidance, run_id) values (%s, %s, %s, %s) returning id",
            [store.goal_id, agent, version, run_id],
        )
        kept = map(_slim, results)
        connection.cursor().executemany(
            "insert into benchmark_results (benchmark_id, prompt_key, result) values (%s, %s, %s)",
            [(row["id"], key(r.case.prompt), Json(RESULT.dump_python(r, mode="json"))) for r in kept],
        )
    return row["id"]


def _slim(result: Result) -> Result:
    """Without the files that it wrote and the conversation that it began from, which are large and private."""
    case = result.case.model_copy(update={"messages": (), "recorded": ()})
    return replace(result, case=case, run=result.run and replace(result.run, files={}, asked=()))


def _log(benchmark: Benchmark, private: set[str]) -> None:
    """A case from a real conversation is no example there, since deleting the conversation would not reach it."""
    import mlflow

    mlflow.log_params({"agent": benchmark.agent, "guidance": benchmark.guidance, "benchmark": benchmark.id})
    mlflow.log_metric("errors", benchmark.overall.errors)
    tallies = {"pass_rate." + re.sub(r"\W", "_", name)[:200]: t for name, t in benchmark.categories.items()}
    tallies["pass_rate"] = benchmark.overall
    tracking.log_estimates({name: found.pass_rate for name, found in tallies.items() if found.pass_rate})
    shown = [example for example in benchmark.failures if example.id not in private]
    examples = {
        name: [example for example in shown if example.category == name][:EXAMPLES]
        for name in benchmark.categories
    }
    mlflow.log_dict(
        TypeAdapter(dict[str, list[FailedCase]]).dump_python(examples, mode="json"), "failures.json"
    )
