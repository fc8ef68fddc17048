"""Commands that look after a home."""

from datetime import datetime
from pathlib import Path

from strop.errors import InputError
from strop.monitoring import summary
from strop.release import assets
from strop.settings import load_settings
from strop.store import backup as backups
from strop_flows.cli.reward import print_outcome
from strop_flows.cli.terminal import (
    DEFAULTS,
    Options,
    attempt_fields,
    console,
    print_json,
    print_next,
    print_table,
)
from strop_flows.orchestration import orchestrated, start_early
from strop_flows.stack.doctor import examine


def monitor(*, options: Options = DEFAULTS) -> None:
    """Check the champions against new labels, and roll back one that is worse."""
    with options.store() as store:
        start_early(store.settings)
        from strop_flows.monitor import monitor_flow

        with orchestrated(store.settings):
            report = monitor_flow(store.settings.goal)[store.settings.goal]
    if options.json:
        print_json(report)
    else:
        drift = [
            f"Drift in {d.of}: {d.separation.percent()}% separation, n={d.separation.n}."
            for d in report.drift
        ]
        lines = [*map(summary, report.looks), *drift, *report.warnings]
        console.print("\n".join(lines) or "No champion has a predecessor to be compared with.")


def reembed(*, margin: float = 0.02, options: Options = DEFAULTS) -> None:
    """Move the reward model to the features that are set now. It resumes where it was stopped.

    Args:
        margin: The most accuracy that the new model may lose; 0.02 is two points.
    """
    if not 0 <= margin <= 0.1:
        raise InputError(f"--margin is {margin}, and must be from 0 to 0.1, which is ten points.")
    with options.store() as store:
        start_early(store.settings)
        from strop_flows.reembed import reembed_flow

        with orchestrated(store.settings):
            outcome = reembed_flow(store.settings.goal, margin)
    if options.json:
        return print_json(attempt_fields(outcome.attempt) | {"advice": outcome.note})
    if outcome.attempt:
        return print_outcome(outcome)
    console.print(outcome.note)


def doctor(*, options: Options = DEFAULTS) -> int:
    """Name what is wrong, and the remedy. It exits 1 if anything is."""
    findings = examine(load_settings(options.goal))
    healthy = all(finding.ok for finding in findings)
    if options.json:
        print_json({"ok": healthy, "checks": findings})
    else:
        print_table(
            ["check", "", "detail"], [(f.check, "ok" if f.ok else "WRONG", f.detail) for f in findings]
        )
    return 0 if healthy else 1


def backup(file: Path = Path(), /, *, options: Options = DEFAULTS) -> None:
    """Save the database and the artifacts of every goal to one file, while strop keeps running.

    Args:
        file: A file, or a folder for strop-DATE-TIME.zip. A name with no extension is a folder.
    """
    if file.is_dir() or not file.suffix:
        file /= f"strop-{datetime.now():%Y%m%d-%H%M%S}.zip"
    with options.store() as store:
        backups.back_up(store, file)
    if options.json:
        return print_json({"file": file.resolve(), "bytes": file.stat().st_size})
    console.print(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB). It holds your stored text.")


def restore(file: Path, /, *, options: Options = DEFAULTS) -> None:
    """Load a backup into an empty home.

    Args:
        file: A file from `strop backup`. It holds SQL that will be run, so use only one that you trust.
    """
    with options.store() as store:
        backups.restore(store, file)
        champions = assets.champions(store)
    if options.json:
        return print_json({"champions": champions})
    console.print(f"Restored {file} into {store.settings.home}.")
    print_next("strop status")
