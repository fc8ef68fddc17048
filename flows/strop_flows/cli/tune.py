"""The command that learns how to sharpen."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from strop.errors import InputError
from strop.sharpen import HEADERS, Standing, grading_note, read_tasks, save_tasks
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Options,
    Repeated,
    attempt_fields,
    console,
    given,
    print_attempt,
    print_json,
    print_table,
)
from strop_flows.orchestration import orchestrated, start_early

if TYPE_CHECKING:
    from strop.sharpen import Tuned

REPORTED = ("traffic", "left alone", "effect", "cost", "wait")


def tune(
    file: Path | None = None,
    /,
    *,
    prompt: Flag = False,
    evaluate: Flag = False,
    template: Repeated = (),
    model: Repeated = (),
    by: str | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Learn from logged requests how many samples, and which templates, pay.

    Args:
        file: Prompts, with their checks, to store and to learn on in place of logged requests.
        prompt: Tune a system prompt of examples, in place of the policy.
        evaluate: Tune nothing; compare the policy in use with other strategies on test prompts.
        template: Try only this template, or none; may be repeated.
        model: Also try this model for each template; may be repeated.
        by: Your own scorer, such as FILE.py:FUNCTION. It grades, and also selects while there is no reward model.
    """
    if prompt and evaluate:
        raise InputError("Give --prompt or --evaluate, not both.")
    tasks = read_tasks(file) if file else []
    names = (
        [name for listed in template for name in listed.split(",") if name != "none"] if template else None
    )
    own = given(tune_templates=names, tune_models=model or None, tune_on="prompts" if file else None)
    changes = {"sharpen": own, "scorer": given(by=by)}
    with options.store(**changes) as store:
        start_early(store.settings)
        save_tasks(store, tasks)
        from strop_flows import sharpen as flows

        tuned, attempt, standings = None, None, []
        with orchestrated(store.settings):
            if evaluate:
                standings = flows.evaluation_flow(store.settings.goal, changes)
            elif prompt:
                attempt = flows.prompt_flow(store.settings.goal, changes)
            else:
                tuned, attempt = flows.tune_flow(store.settings.goal, changes)
                standings = tuned.standings
    if options.json:
        return print_json(
            attempt_fields(attempt) | (_fields(tuned) if tuned else {}) | {"leaderboard": standings}
        )
    if standings:
        _print_standings(standings)
    if tuned:
        if tuned.falls_after:
            console.print(f"The true score stops rising after {tuned.falls_after} of the samples.")
        if not tuned.policy.steps and names != []:
            console.print("No template pays for its tokens.")
        console.print(f"Policy, learned on {tuned.learned_on}: {tuned.policy.describe()}.")
        notes = (attempt.verdict.notes if attempt else {}) | (tuned.reach.notes() if tuned.reach else {})
        for name in (name for name in REPORTED if name in notes and attempt):
            console.print(f"  {name.capitalize()}: {notes[name]}.")
    if attempt:
        print_attempt(attempt)
    elif not evaluate:
        console.print("No change: that is what is already in use.")


def _fields(tuned: "Tuned") -> dict[str, object]:
    return {
        "policy": tuned.policy.describe(),
        "falls_after": tuned.falls_after,
        "learned_on": tuned.learned_on,
        "traffic": tuned.reach,
    }


def _print_standings(standings: Sequence[Standing]) -> None:
    print_table(HEADERS, [found.cells() for found in standings])
    console.print(grading_note(standings))
