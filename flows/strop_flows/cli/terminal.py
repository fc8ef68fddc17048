"""What every command shares: its common options, and how it prints."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter, validators
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table

from strop.release import Attempt, decisions, ledger, wording
from strop.settings import load_settings
from strop.store import Store, open_store

Flag = Annotated[bool, Parameter(negative="")]
Repeated = Annotated[tuple[str, ...], Parameter(negative="", allow_leading_hyphen=True, json_list=False)]
Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]

# Markup is off, so that a user's text prints as it is.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


@Parameter(name="*")
@dataclass(frozen=True)
class Options:
    goal: Annotated[str | None, Parameter(help="The objective to work in; `default` unless set.")] = None
    json: Annotated[bool, Parameter(negative="", help="Print only JSON on standard output.")] = False

    @contextmanager
    def store(self, **changes: Any) -> Iterator[Store]:
        """Open the store under changed settings. Inside, anything printed goes to standard error."""
        with open_store(load_settings(self.goal).changed(**changes)) as store, redirect_stdout(sys.stderr):
            decisions.reconcile(store)
            yield store
            decisions.reconcile(store)


DEFAULTS = Options()


def given(**values: Any) -> dict[str, Any]:
    """The options that were set, as changes to a section of the settings."""
    return {name: value for name, value in values.items() if value is not None}


def print_json(value: Any) -> None:
    """One line of JSON. Records, paths and times are converted; NaN and infinity become null."""
    print(to_json(value, inf_nan_mode="null").decode())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console.print(table, soft_wrap=False)


def scoped(command: str, goal: str | None) -> str:
    return command if goal is None else f"{command} --goal {shlex.quote(goal)}"


def print_next(command: str, goal: str | None = None) -> None:
    console.print(f"Next: {scoped(command, goal)}", style="bold")


def attempt_fields(attempt: Attempt | None) -> dict[str, Any]:
    """The JSON of every command that ends at the gate."""
    return {
        "version": attempt and attempt.version,
        "verdict": attempt and attempt.verdict.outcome,
        "proposal": attempt and attempt.proposal,
        "promoted": bool(attempt and attempt.promoted),
        "evidence": attempt and attempt.verdict,
    }


def print_attempt(attempt: Attempt) -> None:
    print_verdict(attempt)
    print_decision(attempt)


def print_verdict(attempt: Attempt) -> None:
    verdict = attempt.verdict
    colour = {"better": "green", "worse": "red", "inconclusive": "yellow"}[verdict.outcome]
    if attempt.repeated:
        console.print(f"This is the same as version {attempt.version}, so its verdict stands.")
    console.print(f"Version {attempt.version} is {verdict.outcome}. {verdict.advice}".strip(), style=colour)
    if not verdict.verified:
        console.print(
            "This is unverified: the scorer that graded it also chose or taught it.", style="yellow"
        )
    console.print(
        f"Its lead over {verdict.against} is {verdict.lead.percent(signed=True)} points, n={verdict.lead.n:,}.",
        style="dim",
    )


def print_decision(attempt: Attempt) -> None:
    if attempt.promoted:
        console.print(f"Version {attempt.version} is now the champion.")
    elif attempt.proposal:
        with open_store(load_settings()) as store:
            console.print(
                f"Proposal {attempt.proposal}. {wording.sentence(ledger.proposal(store, attempt.proposal))}"
            )
        console.print(f"What got better and worse: {wording.page_url(store.settings, attempt.proposal)}")
        print_next(f"strop approve {attempt.proposal}")
