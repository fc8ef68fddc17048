"""Commands that measure an agent and patch its guidance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from strop.behaviour import Benchmark, Case, Outcomes, load_cases, stored_benchmark
from strop.errors import InputError
from strop.evolve import current_guidance, guidance_name, patch
from strop.settings import Settings, load_settings
from strop_flows.cli import release
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Options,
    attempt_fields,
    console,
    given,
    print_attempt,
    print_json,
    print_next,
    print_table,
)


@Parameter(name="*")
@dataclass(frozen=True)
class AgentOptions:
    """
    Args:
        benchmarks: A YAML file or folder of cases; strop's own suite unless set.
        categories: Only these, separated by commas or spaces.
        model: The chat model that the agent uses.
        runner: Which agent is run.
        target: The file that holds the agent's guidance.
        constant: The string constant that holds it, if that is a Python file.
        by: Your own scorer, such as FILE.py:FUNCTION. It grades every case, which then needs only a prompt.
        parallel: Cases run at once; 4 unless set.
    """

    benchmarks: Path | None = None
    categories: Annotated[
        tuple[str, ...], Parameter(consume_multiple=True, negative="", show_default=False)
    ] = ()
    model: str | None = None
    runner: Literal["builtin", "hermes", "command"] | None = None
    target: Path | None = None
    constant: str | None = None
    by: str | None = None
    parallel: int | None = None

    def changes(self, **more: Any) -> dict[str, Any]:
        chosen = given(**vars(self) | more | {"categories": None, "model": None, "by": None})
        chosen |= {"validators": False} if self.by else {}
        return {"agent": chosen, "chat": given(model=self.model or None), "scorer": given(by=self.by)}

    def cases(self, options: Options) -> list[Case]:
        names = [name for listed in self.categories for name in listed.replace(",", " ").split()]
        settings = self.settings(options)
        return load_cases(settings.agent.benchmarks, names, settings.scorer.by)

    def settings(self, options: Options) -> Settings:
        return load_settings(options.goal).changed(**self.changes())


AGENT = AgentOptions()


def bench(
    *,
    agent: AgentOptions = AGENT,
    repeats: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100))] = 1,
    list_: Annotated[bool, Parameter(name="--list", negative="")] = False,
    view_results: str | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Run or list behaviour cases.

    Args:
        repeats: Runs of each case.
        list_: Show the cases, and run nothing.
        view_results: Show an earlier run in full, by its number or as `latest`.
    """
    if view_results is not None:
        if view_results != "latest" and not view_results.isdecimal():
            raise InputError(f"--view-results takes a run's number or `latest`, not {view_results}.")
        with options.store() as store:
            found = stored_benchmark(store, None if view_results == "latest" else int(view_results))
        return _print_benchmark(found, options, full=True)
    cases = agent.cases(options)
    if list_:
        return _print_cases(cases, options)
    with options.store(**agent.changes()) as store:
        guidance = current_guidance(store)
        found = guidance.record(store, guidance.run_cases(store, cases, repeats))
    _print_benchmark(found, options, full=False)


def improve(
    *,
    mode: patch.Mode = "suggest",
    agent: AgentOptions = AGENT,
    repeats: int | None = None,
    strict: bool | None = None,
    revert: Flag = False,
    options: Options = DEFAULTS,
) -> None:
    """Write and verify a guidance patch.

    Args:
        mode: `suggest` saves a diff. `propose` also verifies it. `apply` is your approval, if it passes.
        repeats: The most runs of each held-out case; 3 unless set.
        strict: Refuse the patch if any category drops at all.
        revert: Roll back the latest patch for this model family.
    """
    if revert:
        name = guidance_name(agent.settings(options))
        return release.rollback(name, reason="strop improve --revert", options=options)
    cases = agent.cases(options)
    with options.store(**agent.changes(repeats=repeats, strict=strict)) as store:
        found = patch.improve(store, cases, mode)
    if options.json:
        rest = {name: value for name, value in vars(found).items() if name != "attempt"}
        return print_json(attempt_fields(found.attempt) | rest)
    _print_improvement(found)


def _print_cases(cases: Sequence[Case], options: Options) -> None:
    counts = Counter(case.category for case in cases)
    if options.json:
        return print_json({"cases": len(cases), "categories": counts, "ids": [case.id for case in cases]})
    rows = [
        (
            case.id,
            case.category,
            case.validator.type if case.has_validator else "your scorer",
            shorten(case.prompt, 70),
        )
        for case in cases
    ]
    print_table(["id", "category", "validator", "prompt"], rows)
    console.print(f"{len(cases)} cases in {len(counts)} categories.")


def _print_benchmark(found: Benchmark, options: Options, full: bool) -> None:
    if options.json:
        return print_json(found)
    first = {example.category: example for example in reversed(found.failures)}
    for example in found.failures if full else reversed(first.values()):
        console.print(f"{example.id}: {example.cause}. {example.detail}", style="yellow")
        console.print(f"  asked: {shorten(example.prompt, 200)}")
        for call in example.calls if full else ():
            console.print(f"  {call.name}: {shorten(call.command, 100)} → {shorten(call.output, 100)}")
        if example.answer:
            console.print(f"  said: {shorten(example.answer, 200)}")
    tallies = [*found.categories.items(), ("all", found.overall)]
    print_table(["category", "pass % [95%]", "passed", "failed", "errors"], [_row(*t) for t in tallies])
    console.print(f"Run {found.id}, {found.at.astimezone():%Y-%m-%d %H:%M}: {found.agent}.")
    if found.failures:
        print_next("strop improve" if full else f"strop bench --view-results {found.id}", options.goal)


def _row(name: str, tally: Outcomes) -> tuple[object, ...]:
    return name, tally.pass_rate and tally.pass_rate.percent(), tally.passed, tally.failed, tally.errors


def _print_improvement(found: patch.Improvement) -> None:
    rows = [(name, cause, n) for name, causes in found.failures.items() for cause, n in causes.items()]
    if rows:
        print_table(["category", "cause", f"of {found.training_cases} training cases"], rows)
    if not found.diff:
        return console.print(
            f"No change: {'no new rule was written' if rows else 'no training case failed'}."
        )
    for line in found.diff.splitlines():
        console.print(line, style={"+": "green", "-": "red"}.get(line[:1]))
    console.print(f"Saved to {found.saved}")
    if found.attempt is None:
        console.print(
            f"Nothing was changed. It is unverified; {found.held_out_cases} cases are held out for that."
        )
        return print_next("the same command with --mode apply")
    if not found.attempt.verdict.verified:
        console.print(
            "The scorer that taught this patch also graded it. Compare its answers blind at /compare."
        )
    print_attempt(found.attempt)
    if found.reverted:
        console.print(f"In place it was worse ({found.reverted}), so it was rolled back.", style="red")
    elif found.in_place:
        console.print(
            f"In place, on fresh runs: {found.in_place.percent(signed=True)} points, n={found.in_place.n}."
        )
        console.print(f"To undo it, roll back {found.asset}, or give --revert.")
