"""The command that brings conversations and labels in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from strop import labels
from strop.conversations import Layout, Origin, clipped, imports, message_text
from strop.errors import InputError
from strop.reward import outlook
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Options,
    console,
    print_json,
    print_next,
    print_table,
    scoped,
)

SHOWN_REASONS = 5
SHOWN_ROWS = 5
SHOWN_FIELDS = 12
CELL = 160


@Parameter(name="*")
@dataclass(frozen=True)
class LayoutOptions:
    column: Annotated[
        tuple[str, ...],
        Parameter(
            negative="",
            json_list=False,
            help="Where a column is, as in prompt=instruction+input or output=reply.choices[0].text. Repeatable.",
        ),
    ] = ()
    labels: Annotated[
        str, Parameter(allow_leading_hyphen=True, help="What the label codes mean, as in 1=a,2=b,0=tie.")
    ] = ""

    def parsed(self, origin: Origin | None = None, scale: str = "") -> Layout:
        return Layout.parse(self.column, self.labels, origin, scale)


OWN_LAYOUT = LayoutOptions()


def import_(
    *files: str,
    preview: Flag = False,
    undo: int | None = None,
    origin: Origin | None = None,
    scale: Annotated[str, Parameter(allow_leading_hyphen=True)] = "",
    layout: LayoutOptions = OWN_LAYOUT,
    options: Options = DEFAULTS,
) -> None:
    """Store logs, ratings and preferences. The format is recognised, and importing twice adds nothing.

    Args:
        files: Files, folders or ZIP archives, or the postgresql:// URL of a co_ai database.
        preview: Show the first rows as they would be stored, and store nothing.
        undo: Take back the import with this number.
        origin: Who or what made the labels, for rows that do not say. People, unless the format says otherwise.
        scale: The worst score and the best, as in 1-5. Where less is better, 5-1.
    """
    if undo is not None:
        if files or preview:
            raise InputError("--undo takes only an import's number, as in: strop import --undo 3")
        return _undo(undo, options)
    if not files:
        raise InputError("Name a file to import, as in: strop import ratings.csv")
    parsed = layout.parsed(origin, scale)
    if preview:
        return _preview(files, parsed, options)
    with options.store() as store:
        tally = labels.import_sources(store, files, parsed, keep_goals=options.goal is None)
        others = sorted(tally.goals - {store.settings.goal})
        step = outlook(store.changed(goal=others[0]) if others else store).step
    goal = others[0] if others else options.goal
    if options.json:
        return print_json(vars(tally) | {"next": scoped(step.command, goal)})
    console.print(
        f"Imported {tally.imported:,}; {tally.duplicates:,} already stored; {tally.rejected:,} set aside."
    )
    _print_summary(tally, "It holds")
    if others:
        console.print(f"They keep their own {len(others):,} goals. Import with --goal NAME to pool them.")
    if tally.imported:
        console.print(f"To take it back: strop import --undo {tally.id}")
    console.print(step.why)
    print_next(step.command, goal)


def _undo(number: int, options: Options) -> None:
    with options.store() as store:
        undone = imports.undo_import(store, number)
    if options.json:
        return print_json(undone)
    went = f"{_counted(undone.conversations, 'conversation')} and {_counted(undone.labels, 'label')}"
    console.print(f"Took back import {number} ({', '.join(undone.sources)}), with {went}.")
    if undone.restored:
        console.print(f"Put back {_counted(undone.restored, 'earlier label')}.")


def _preview(files: Sequence[str], layout: Layout, options: Options) -> None:
    if any(map(labels.is_database, files)):
        raise InputError(
            "--preview reads files. Import the database, and take that back with --undo if need be."
        )
    found = labels.preview([Path(file) for file in files], layout)
    if options.json:
        return print_json(found)
    print_table(("prompt", "answers", "label"), map(_cells, found.rows[:SHOWN_ROWS]))
    _print_summary(found, "It holds" if found.whole else "Its first rows hold")
    console.print("Nothing was stored. --json shows more rows, in full.")
    print_next("the same command without --preview")


def _cells(row: dict[str, Any]) -> tuple[str, str, str]:
    prompt = [f"{m['role']}: {clipped(message_text(m), CELL)}" for m in row["prompt"]]
    prompt[1:-2] = [f"({len(prompt) - 3} more)"] if len(prompt) > 4 else prompt[1:-2]
    if "preferred" in row:
        answers = [f"{side}: {clipped(row[f'output_{side}'], CELL)}" for side in "ab"]
        marks = ["tie" if row["preferred"] == "tie" else f"{row['preferred']} is better"]
    else:
        rated = row.get("candidates", [row])
        answers = [clipped(each.get("text", each.get("output", "")), CELL) for each in rated]
        kinds = ("thumb", "score", "elo")
        marks = [
            ", ".join(f"{kind} {each[kind]}" for kind in kinds if kind in each) or "none" for each in rated
        ]
    return "\n".join(prompt), "\n".join(answers), "\n".join(marks)


def _print_summary(summary: labels.Summary, opening: str) -> None:
    holds = summary.holds
    counts = {
        "conversation": holds.conversations,
        "preference": holds.pairs - holds.ties,
        "tie": holds.ties,
        "score": holds.scores,
        "thumb": holds.thumbs,
        "comment": holds.comments,
        "unlabelled answer": holds.unlabelled,
    }
    listed = [_counted(n, noun) for noun, n in counts.items() if n] + ["no labels"] * (not holds.labels)
    console.print(f"Format: {summary.format}. {opening} {', '.join(listed)}.")
    if ignored := summary.ignored:
        more = f", and {len(ignored) - SHOWN_FIELDS} more" if len(ignored) > SHOWN_FIELDS else ""
        console.print(f"Fields ignored: {', '.join(ignored[:SHOWN_FIELDS])}{more}.")
    for note in summary.notes:
        console.print(note)
    for reason in summary.reasons[:SHOWN_REASONS]:
        console.print(f"  Set aside {reason}", style="yellow")
    if summary.rejected > SHOWN_REASONS:
        console.print("  --json lists more.")


def _counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
