"""Commands that show and change champions."""

from strop.release import assets, decisions, ledger, schedules
from strop_flows.cli.terminal import DEFAULTS, Options, console, print_json, print_next, print_table


def status(*, options: Options = DEFAULTS) -> None:
    """Show champions and pending proposals."""
    with options.store() as store:
        champions, proposals = assets.champions(store), ledger.pending(store)
        goals = store.goals()
        warnings = schedules.warnings(store)
    goal = store.settings.goal
    if options.json:
        return print_json(
            {
                "goal": goal,
                "goals": goals,
                "champions": champions,
                "proposals": proposals,
                "warnings": warnings,
            }
        )
    for warning in warnings:
        console.print(warning, style="yellow")
    if champions:
        print_table(["champion", "version"], champions.items())
    else:
        console.print(f"The goal {goal} has no champion yet.")
    if others := [name[:60] for name in goals if name != goal]:
        console.print(f"Other goals: {', '.join(others[:10])}{'…' if len(others) > 10 else ''}")
    if proposals:
        rows = [(p.id, p.asset, p.version, p.verdict.reason) for p in proposals]
        print_table(["proposal", "asset", "version", "evidence"], rows)
        print_next(f"strop approve {proposals[-1].id}")
    elif not champions:
        print_next("strop run" if goal in goals else "strop import FILE", options.goal)


def history(*, options: Options = DEFAULTS) -> None:
    """Show the ledger."""
    with options.store() as store:
        entries, champions = ledger.history(store), assets.champions(store)
    if options.json:
        return print_json({"champions": champions, "ledger": entries})
    if not entries:
        return console.print("The ledger is empty.")
    print_table(
        ["when", "event", "asset", "version", "by", "why"],
        [
            (f"{e.at.astimezone():%Y-%m-%d %H:%M}", e.event, e.asset, e.version, e.actor, e.reason)
            for e in entries
        ],
    )


def approve(proposal: int, /, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Promote a proposal.

    Args:
        proposal: Its id, from `strop status`.
        reason: Why, for the ledger.
    """
    with options.store() as store:
        entry = decisions.approve(store, proposal, reason=reason)
    _report(entry, f"{entry.asset} version {entry.version} is now the champion.", options)


def reject(proposal: int, /, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Turn a proposal down.

    Args:
        proposal: Its id, from `strop status`.
        reason: Why, for the ledger.
    """
    with options.store() as store:
        entry = decisions.reject(store, proposal, reason=reason)
    _report(entry, f"{entry.asset} version {entry.version} was rejected.", options)


def rollback(asset: str = "reward", /, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Go back to the champion before, or from the first champion to none.

    Args:
        asset: Its name, from `strop status`.
        reason: Why, for the ledger.
    """
    with options.store() as store:
        entry = decisions.rollback(store, asset, reason=reason)
    now = "it has no champion" if entry.other is None else f"version {entry.other} is the champion"
    _report(entry, f"Rolled back {entry.asset} version {entry.version}; {now}.", options)


def _report(entry: ledger.Entry, sentence: str, options: Options) -> None:
    if options.json:
        print_json(entry)
    else:
        console.print(sentence)
