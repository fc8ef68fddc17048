"""`strop evolve`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from strop.evolve import GATE_NEEDS, Evolution, evolution, repair
from strop.release import Attempt
from strop.settings.evolve import Optimiser
from strop_flows.cli.terminal import (
    DEFAULTS,
    Options,
    attempt_fields,
    console,
    given,
    print_attempt,
    print_json,
    print_table,
)


def evolve(
    file: Path | None = None,
    /,
    *,
    examples: Path | None = None,
    by: str | None = None,
    section: Annotated[str | None, Parameter(alias="--function")] = None,
    code: Annotated[bool, Parameter(negative="")] = False,
    optimiser: Annotated[Optimiser | None, Parameter(alias="--optimizer")] = None,
    calls: int | None = None,
    tokens: int | None = None,
    seconds: float | None = None,
    reflection_model: str | None = None,
    test_command: str | None = None,
    benchmarks: Annotated[tuple[Path, ...], Parameter(negative="")] = (),
    seed: int | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Make a text measurably better, or say that it could not be. Run it again to resume.

    Args:
        file: A SKILL.md, a JSON or YAML list of tools, a Python tool, a .jinja template, or a system prompt.
            Without it, the system prompt of your logged traffic.
        examples: Rows of `prompt` with `expected` or `tool`, or YAML cases. Without it, they come from your logs.
        by: Your own scorer, such as FILE.py:FUNCTION. It grades every example, which then needs only a prompt.
        section: Evolve only this heading or XML tag of a system prompt, or this function of a Python tool.
        code: Repair a Python tool's functions, under --test-command, in place of rewording their docstrings.
        optimiser: GEPA unless set.
        calls: The most rollouts in the search.
        tokens: The most tokens in the search.
        seconds: The most time for the search.
        reflection_model: The model that rewrites the text, if not the task model.
        test_command: A shell command that must pass in a copy of the project that holds the finalist.
        benchmarks: Behaviour cases on which the finalist must not fall back. It can be repeated.
        seed: Another seed gives another search.
    """
    changes = given(
        optimiser=optimiser,
        calls=calls,
        tokens=tokens,
        seconds=seconds,
        reflection_model=reflection_model,
        test_command=test_command,
        benchmarks=benchmarks or None,
        seed=seed,
    )
    with options.store(
        evolve=changes, scorer=given(by=by), agent={"validators": False} if by else {}
    ) as store:
        result = (repair if code else evolution.evolve)(store, file, section, examples)
    if options.json:
        fields = {name: value for name, value in vars(result).items() if name != "attempt"}
        return print_json(attempt_fields(result.attempt) | fields)
    _print(result)


def _print(result: Evolution) -> None:
    console.print(f"Examples: {_counted(result.examples)}.")
    console.print(f"Spent by {result.optimiser}: {_counted(result.spent)}. Scored by {result.scorer}.")
    for reason, count in Counter(result.unscored).most_common(3):
        console.print(f"Set aside {count:,}: {reason}")
    if result.dropped:
        console.print(f"Proposals dropped: {_counted(result.dropped)}.")
    if result.examples_needed:
        console.print(
            f"The gate needs about {GATE_NEEDS} test examples to see a gain of 15 points, "
            f"which is about {result.examples_needed} examples in all."
        )
    if not (result.attempt and result.comparison):
        return console.print("No change: nothing beat the starting text, so there is no new version.")
    console.print(f"\n{result.diff}")
    if result.branch:
        return _print_repair(result, result.attempt)
    rows = [
        (name, change.stated(), "yes" if change.significant else "no")
        for name, change in result.comparison.items()
    ]
    print_table(["for each test example", "before to after, change [95% interval]", "significant"], rows)
    if not result.attempt.verdict.verified:
        console.print(
            "The scorer that chose this text also graded it. Compare its answers blind at /compare "
            "(`strop up`), or set evolve.verifier_model."
        )
    print_attempt(result.attempt)


def _print_repair(result: Evolution, attempt: Attempt) -> None:
    console.print(f"With this change your tests pass. It is committed to the branch {result.branch}.")
    if result.examples["test"]:
        print_attempt(attempt)
    else:
        console.print(
            "The search saw every test and example, so nothing shows that it is right on other inputs."
        )
    console.print("Read it, and merge the branch to use it.")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', '-')}" for name, count in counts.items() if count)
