"""`strop mine`."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from strop.evolve import current_agent
from strop.mining import Drafted, Quality, miner
from strop_flows.cli.terminal import (
    DEFAULTS,
    Options,
    console,
    given,
    print_json,
    print_next,
    print_table,
)

SHOWN = 10


def mine(
    *paths: Path,
    folder: Path | None = None,
    search: Annotated[tuple[str, ...], Parameter(negative="")] = (),
    judge: bool | None = None,
    check: bool | None = None,
    outcomes: Path | None = None,
    by: str | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Group complaints about your traffic, and failures in transcripts, by cause.

    Args:
        paths: Logs in any format that strop import reads; files or folders.
        folder: Where the report and the drafts go, such as an Obsidian vault.
        search: Also report transcripts that hold this phrase, or its meaning. It can be repeated.
        judge: Have the LLM read the transcripts too. It does by default once you have chosen an LLM.
        check: Run each drafted case, and keep a failure only if it happens again. It does when the judge reads.
        outcomes: Rows of `id`, `success` and optionally `task`, to learn a failure ranker from.
        by: Your own scorer, such as FILE.py:FUNCTION. The logged answers that it scores lowest are complaints.
    """
    with options.store(
        mining=given(folder=folder, searches=search or None, judge=judge, check=check), scorer=given(by=by)
    ) as store:
        mined = miner.mine(store, paths, outcomes, agent=current_agent)
    if options.json:
        clusters = [
            {
                "category": c.category,
                "root_cause": c.root_cause,
                "transcripts": [f.transcript for f in c.failures],
            }
            for c in mined.clusters
        ]
        return print_json(vars(mined) | {"clusters": clusters})
    for entry in mined.set_aside[:SHOWN]:
        console.print(f"Set aside {entry.source}: {entry.reason}.", style="yellow")
    if len(mined.set_aside) > SHOWN:
        console.print(f"Set aside {len(mined.set_aside)} in all; --json lists them.", style="yellow")
    if mined.conversations:
        console.print(
            f"Logged conversations: {mined.conversations:,}. Recent complaints: {mined.complaints:,}."
        )
    if mined.transcripts:
        failures = len(mined.failures) - mined.complaints
        console.print(f"Transcripts: {mined.transcripts} found, {mined.new} new. Failures: {failures}.")
    elif not mined.conversations:
        return console.print(f"Transcripts: 0 found in {', '.join(map(str, mined.looked_in))}.")
    if mined.judged or mined.unreadable_verdicts:
        console.print(f"Judged: {mined.judged}. Replies that were no verdict: {mined.unreadable_verdicts}.")
    if learned := mined.learned:
        rows = [
            ("signals", *_figures(learned.signals)),
            ("ranker, cross-validated", *_figures(learned.ranker)),
        ]
        print_table([f"on {learned.labelled} outcomes", "recall", "precision"], rows)
        console.print(
            "The ranker is used from now on." if learned.kept else "The ranker is no better, and was dropped."
        )
    if mined.clusters:
        largest = [(len(c.failures), c.category, c.root_cause) for c in mined.clusters[:SHOWN]]
        print_table(["failures", "category", "root cause"], largest)
        console.print(f"Report: {mined.report}")
    if mined.pairs:
        console.print(f"Preference pairs from corrections: {mined.pairs} new.")
    _print_cases(mined.cases)
    if mined.complaints:
        print_next(f"strop evolve --by {shlex.quote(by)}" if by else "strop evolve", options.goal)
    elif mined.drafts:
        command = "improve" if mined.cases.checked else "bench"
        print_next(f"strop {command} --benchmarks {shlex.quote(str(mined.drafts))}", options.goal)


def _print_cases(found: Drafted) -> None:
    if found.failures:
        state = (
            "Each was run, and went as in the log."
            if found.checked
            else "None was run yet; --check does that."
        )
        console.print(f"Cases: {found.failures} from failures, {found.regressions} from successes. {state}")
    if found.passed or found.failed:
        console.print(
            f"Left out, as they did not happen again: {found.passed} failures and {found.failed} successes."
        )
    if found.errors:
        console.print(
            f"Left out, as they could not be run or graded: {found.errors}. {found.error} --no-check keeps them.",
            style="yellow",
        )


def _figures(quality: Quality) -> tuple[str, str]:
    return quality.recall.percent(), quality.precision.percent() if quality.precision else "none flagged"
