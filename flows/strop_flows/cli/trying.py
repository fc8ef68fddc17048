"""`strop try`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators
from rich import box
from rich.table import Table

from strop.conversations import clipped
from strop.evolve import BUILT_IN, Plan, Result, Tried, candidates, try_changes
from strop.release import FEW_UNSCORED, Verdict, changed
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Limit,
    Options,
    Repeated,
    attempt_fields,
    console,
    given,
    print_decision,
    print_json,
    print_next,
    print_table,
)

COLOURS = {"better": "green", "no worse": "green", "worse": "red"}
EXIT_CODES = {"worse": 3, "inconclusive": 4, "waiting": 4}
SHOWN, WIDTH = 3, 300
SUSPECT = 0.1


def try_(
    *,
    system: Repeated = (),
    against: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    model: Repeated = (),
    option: Repeated = (),
    url: Repeated = (),
    key_from: str | None = None,
    answers: Annotated[tuple[Path, ...], Parameter(negative="")] = (),
    examples: Annotated[Path | None, Parameter(alias="--requests")] = None,
    by: str | None = None,
    margin: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=0.25))] = 0.0,
    limit: Limit = None,
    exit_code: Flag = False,
    options: Options = DEFAULTS,
) -> int:
    """Find out whether your change is better, on logged requests. Run it again to resume.

    Args:
        system: A file with the new system prompt. Repeat this, or any other change, to try several.
        against: A file with the old prompt, if strop should not work it out. With --answers, the old answers.
        model: Another model.
        option: NAME=VALUE, such as temperature=0.2.
        url: Another server, such as http://127.0.0.1:8000/v1.
        key_from: The environment variable that holds that server's API key.
        answers: Rows of `prompt` or `messages`, with an `output` that you made yourself.
        examples: Rows of `prompt` or `messages` to replay, in place of the log.
        by: What grades: your own FILE.py:FUNCTION, judge, reward, or review for people's blind votes.
        margin: Let it pass as "no worse" if it surely loses less than this; 0.05 is five points.
        limit: The most requests: 400, or 80 for a review.
        exit_code: Exit with 3 if it is worse, and with 4 if that is not settled.
    """
    built_in = by if by in BUILT_IN else None
    plan = Plan(
        candidates(system, model, option, url, answers), against, examples, built_in, limit, margin, key_from
    )
    with options.store(scorer=given(by=None if built_in else by)) as store:
        tried = try_changes(store, plan)
        compare = f"{store.settings.serve.url}/compare"
    best = tried.results[0]
    if options.json:
        print_json(_fields(tried))
    else:
        print_tried(tried)
        _print_next_step(tried, plan, compare)
    return EXIT_CODES.get(best.verdict, 0) if exit_code else 0


def print_tried(tried: Tried) -> None:
    best = tried.results[0]
    for found in tried.results:
        console.print(_headline(found), style=f"bold {COLOURS.get(found.verdict, 'yellow')}")
    if not (verdict := best.evidence):
        return
    used = verdict.notes["runs"] // 2
    pace = f"It took {used:,} of the" if used < tried.requests else "It took all"
    console.print(f"{pace} {tried.requests:,} requests, graded by {tried.scorer}.")
    measured = [found for found in tried.results if found.evidence]
    headers = ["", "in use", "changed", "difference [interval]"]
    if len(measured) > 1:
        print_table(
            ["", *headers], [("" if i else f.name, *row) for f in measured for i, row in enumerate(_rows(f))]
        )
    else:
        print_table(headers, _rows(best))
    _print_details(best, verdict)


def _headline(found: Result) -> str:
    if not (verdict := found.evidence):
        votes, pairs = found.votes or (0, 0)
        return f"{found.name} is waiting for a blind review: {votes} of {pairs} pairs have a vote."
    scores = f"it scores {100 * verdict.candidate.mean:.0f} out of 100, against {100 * verdict.incumbent.mean:.0f} now"
    if found.verdict == "inconclusive":
        return f"{found.name} makes no clear difference: {scores}."
    if found.verdict == "no worse":
        return f"{found.name} is no worse: {scores}, and loses {-100 * verdict.lead.low:.1f} points at most."
    if found.verdict == "worse" and verdict.lead.high >= 0:
        return f"{found.name} is refused, though {scores}. {verdict.advice}"
    return f"{found.name} is {found.verdict}: {scores}."


def _rows(found: Result) -> list[tuple[str, ...]]:
    verdict = found.evidence
    assert verdict
    before, after = (f"{100 * side.mean:.1f}" for side in (verdict.incumbent, verdict.candidate))
    rows: list[tuple[str, ...]] = [("quality", before, after, verdict.lead.percent(signed=True))]
    for name, cost in found.costs.items():
        form, gap = ",.0f" if name == "tokens" else ".2f", cost.difference
        spread = f"{gap.mean:+{form}} [{gap.low:+{form}}, {gap.high:+{form}}]"
        rows.append((name, f"{cost.before:{form}}", f"{cost.after:{form}}", spread))
    return rows


def _print_details(found: Result, verdict: Verdict) -> None:
    notes = verdict.notes
    console.print(f"Answers that got better: {notes[changed.BETTER]:,}. Worse: {notes[changed.WORSE]:,}.")
    for kind, lead in found.slices.items() if len(found.slices) > 1 else ():
        if lead.high < 0 or (lead.mean < -SUSPECT and lead.groups >= 5 and verdict.lead.high >= 0):
            sure = "Worse" if lead.high < 0 else "Perhaps worse"
            console.print(f"{sure} on {kind}: {lead.percent(signed=True)} points, n={lead.n}.")
    if notes["errors"]:
        console.print(f"Set aside, with no score: {notes['errors']:,}.")
    if any(found.cut):
        console.print("Answers cut short by the limit on tokens: {} in use, {} changed.".format(*found.cut))
    if found.regressions:
        table = Table(
            "asked",
            "in use",
            found.name,
            title="The worst",
            title_justify="left",
            box=box.ROUNDED,
            show_lines=True,
        )
        for each in found.regressions[:SHOWN]:
            why = f"\n→ {clipped(each.after.feedback, WIDTH // 2)}" if each.after.feedback else ""
            asked, before, after = (
                clipped(text, WIDTH) for text in (each.question, each.before.text, each.after.text)
            )
            table.add_row(*(_printable(cell) for cell in (asked, before, after + why)))
        console.print()
        console.print(table, soft_wrap=False)


def _print_next_step(tried: Tried, plan: Plan, compare: str) -> None:
    best, attempt = tried.results[0], tried.attempt
    if attempt and attempt.proposal:
        print_decision(attempt)
    elif best.verdict == "waiting":
        print_next(f"vote at {compare} (`strop up` starts it), then run this command again")
    elif best.passed and all(each.only_a_prompt for each in plan.candidates):
        console.print("There is no proposal, since that needs a new text that beats the one being served.")
    elif best.passed:
        console.print("strop serves only a new system prompt, so make this change in your application.")
    elif best.evidence and any(c.name == FEW_UNSCORED and not c.passed for c in best.evidence.constraints):
        print_next("mend what set those requests aside, since no change can pass with so many left out")
    elif best.verdict == "inconclusive" and (verdict := best.evidence):
        if verdict.lead.low > -plan.margin or verdict.more_needed:
            console.print(verdict.advice)
        cheaper = any(cost.difference.high < 0 for cost in best.costs.values())
        wanted = verdict.lead.n + (verdict.more_needed or 0)
        if cheaper and not plan.margin:
            print_next("it is cheaper, so add --margin 0.05 to ask whether it is no worse")
        elif wanted > plan.most:
            print_next(f"run this again with --limit {wanted}")


def _fields(tried: Tried) -> dict[str, Any]:
    best = tried.results[0]
    return attempt_fields(tried.attempt) | {
        "verdict": best.verdict,
        "evidence": best.evidence,
        "asset": tried.asset,
        "candidate": best.name,
        "candidates": tried.results,
        "scorer": tried.scorer,
        "requests": tried.requests,
        "runs": tried.runs,
    }


def _printable(text: str) -> str:
    """A caller's text cannot steer the terminal."""
    return "".join(character for character in text if character.isprintable() or character == "\n")
