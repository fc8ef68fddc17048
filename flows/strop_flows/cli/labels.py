"""The command that brings labels in."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from strop.conversations import Layout, Origin
from strop.errors import InputError
from strop.labels import import_sources
from strop_flows.cli.terminal import DEFAULTS, Options, console, print_json, print_next

SHOWN_REASONS = 5


@Parameter(name="*")
@dataclass(frozen=True)
class LayoutOptions:
    column: Annotated[
        tuple[str, ...],
        Parameter(
            negative="", help="A column under another name, as in prompt=instruction+input. Repeatable."
        ),
    ] = ()
    labels: Annotated[str, Parameter(help="What the label codes mean, as in 1=a,2=b,0=tie.")] = ""

    def parsed(self, origin: Origin = "people") -> Layout:
        return Layout.parse(self.column, self.labels, origin)


OWN_LAYOUT = LayoutOptions()


def import_(
    *files: str, origin: Origin = "people", layout: LayoutOptions = OWN_LAYOUT, options: Options = DEFAULTS
) -> None:
    """Store pairs, rated outputs or candidate sets. Importing twice adds nothing.

    Args:
        files: JSON Lines, JSON, CSV, Parquet or .xlsx files, or the postgresql:// URL of a co_ai database.
        origin: Who or what made the labels, for rows that do not say.
    """
    if not files:
        raise InputError("Name a file to import, as in: strop import ratings.csv")
    with options.store() as store:
        tally = import_sources(store, files, layout.parsed(origin), keep_goals=options.goal is None)
    if options.json:
        return print_json(tally)
    console.print(
        f"Imported {tally.imported:,}; {tally.duplicates:,} already stored; {tally.rejected:,} set aside."
    )
    for reason in tally.reasons[:SHOWN_REASONS]:
        console.print(f"  {reason}", style="yellow")
    if tally.rejected > SHOWN_REASONS:
        console.print("  --json lists more.")
    if others := sorted(tally.goals - {store.settings.goal}):
        console.print(f"They keep their own {len(others):,} goals. Import with --goal NAME to pool them.")
    print_next("strop run", others[0] if others else options.goal)
