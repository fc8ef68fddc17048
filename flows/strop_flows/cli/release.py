"""Commands that show and change champions."""

from datetime import UTC, datetime

from strop.release import assets, decisions, ledger, pace, schedules, texts, trials, wording
from strop.reward import Outlook, outlook
from strop.store import Store
from strop_flows.cli.terminal import DEFAULTS, Options, console, print_json, print_next, print_table, scoped
from strop_flows.stack import errands

GRADERS = {"checks": "Your checks agree", "judge": "The judge agrees"}


def status(*, options: Options = DEFAULTS) -> None:
    """Show what there is, what is waiting, and the best next step."""
    with options.store() as store:
        champions, proposals = assets.champions(store), ledger.pending(store)
        goals, warnings, found = store.goals(), schedules.warnings(store), outlook(store)
        tried = trials.latest(store)
    goal = store.settings.goal
    if options.json:
        fields = {"goal": goal, "goals": goals, "champions": champions, "proposals": proposals}
        step = {"next": scoped(found.step.command, options.goal)}
        return print_json(fields | {"warnings": warnings, "trials": tried} | vars(found) | step)
    for warning in warnings:
        console.print(warning, style="yellow")
    _print_stock(goal, found)
    if others := [name[:60] for name in goals if name != goal]:
        console.print(f"Other goals: {', '.join(others[:10])}{'…' if len(others) > 10 else ''}")
    if champions:
        print_table(["champion", "version"], champions.items())
    else:
        console.print("It has no champion yet.")
    for trial in tried:
        console.print(trial.sentence())
        if not trial.ended and trial.ends <= datetime.now(UTC):
            console.print("That trial is over. `strop monitor` takes its last look.")
    if test := found.challenger:
        console.print(
            f"A challenger has been tested on {test.labels:,} new labels. "
            f"The evidence for it is {test.wealth:.3g}, and {1 / test.alpha:.3g} would open a proposal."
        )
    for proposal in proposals:
        console.print(f"Proposal {proposal.id}. {wording.sentence(proposal)}")
    if not any(proposal.kind == "reward" for proposal in proposals):
        console.print(f"{found.wait.reason} {found.wait.forecast}".strip())
    console.print(found.step.why)
    print_next(found.step.command, options.goal)


def _print_stock(goal: str, found: Outlook) -> None:
    total = sum(found.labels.values())
    origins = ": {people:,} from people, {checks:,} from checks and {judge:,} from a judge".format(
        **found.labels
    )
    console.print(
        f"The goal {goal} has {found.conversations:,} conversation{'s' * (found.conversations != 1)} "
        f"and {total:,} label{'s' * (total != 1)}{origins if total else ''}."
    )
    if found.labels_a_day:
        console.print(f"Labels arrive at about {pace(found.labels_a_day)} a day.")
    for origin, same in found.agreement.items():
        console.print(f"{GRADERS[origin]} with people on {same.percent()} percent of {same.n:,} votes.")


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
        entry = decisions.approve(store, proposal, reason=reason, follow=_follow)
        trial = trials.notice(store, entry)
    _report(entry, f"{entry.asset} version {entry.version} is now the champion. {trial}".strip(), options)


def reject(proposal: int, /, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Turn a proposal down.

    Args:
        proposal: Its id, from `strop status`.
        reason: Why, for the ledger.
    """
    with options.store() as store:
        entry = decisions.reject(store, proposal, reason=reason, follow=_follow)
    _report(entry, f"{entry.asset} version {entry.version} was rejected.", options)


def rollback(asset: str = "reward", /, *, reason: str = "", options: Options = DEFAULTS) -> None:
    """Go back to the champion before, or from the first champion to none.

    Args:
        asset: Its name, from `strop status`.
        reason: Why, for the ledger.
    """
    with options.store() as store:
        entry = decisions.rollback(store, asset, reason=reason, follow=_follow)
        restored = asset == store.settings.serve.prompt_asset and texts.lineage(store, asset).starting
    none = "it has no champion" + (", so your starting text is back" if restored else "")
    now = none if entry.other is None else f"version {entry.other} is the champion"
    _report(entry, f"Rolled back {entry.asset} version {entry.version}; {now}.", options)


def _follow(store: Store) -> None:
    errands.run(store, decisions.reconcile)


def _report(entry: ledger.Entry, sentence: str, options: Options) -> None:
    if options.json:
        print_json(entry)
    else:
        console.print(sentence)
