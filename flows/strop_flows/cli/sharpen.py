"""Commands that get better answers from the LLM, and learn how to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent, shorten
from typing import Annotated, Any

from cyclopts import Parameter, validators

from strop.errors import InputError
from strop.pairs.records import Prompt
from strop.progress import progress
from strop.release.gate import Attempt
from strop.settings.sharpen import Mode, SelectorName
from strop.sharpen.checks import parse_checks
from strop.sharpen.leaderboard import HEADERS, Standing, grading_note
from strop.sharpen.results import sharpen_all
from strop.sharpen.sharpening import Sharpening
from strop.sharpen.tasks import Task, checked, read_tasks, save_tasks, stored_tasks
from strop.sharpen.toolkit import Toolkit, traced
from strop.store import Store
from strop_flows.cli.terminal import (
    DEFAULTS,
    Options,
    attempt_fields,
    console,
    print_attempt,
    print_json,
    print_next,
    print_table,
)
from strop_flows.orchestration import orchestrated, start_early

Flag = Annotated[bool, Parameter(negative="")]
Repeated = Annotated[tuple[str, ...], Parameter(negative="", allow_leading_hyphen=True, json_list=False)]
Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


@Parameter(name="*")
@dataclass(frozen=True)
class Method:
    """
    Args:
        mode: How to sharpen; by the champion policy unless set.
        by: What picks the winner.
        samples: Answers to choose from.
        template: A template to rewrite with, as NAME or NAME@MODEL; may be repeated.
        prefer: What you like in an answer, in words; may be repeated.
        model: The chat model.
    """

    mode: Mode | None = None
    by: SelectorName | None = None
    samples: int | None = None
    template: Repeated = ()
    prefer: Repeated = ()
    model: str | None = None

    def changes(self, answers_given: int) -> dict[str, Any]:
        implied = None
        if self.template:
            implied = "templates"
        elif self.by in ("logprob", "agreement") or self.samples:
            implied = "best_of_n"
        elif answers_given > 1:
            implied = "compare_mrq"
        own = {
            "mode": self.mode or implied,
            "selector": self.by,
            "samples": self.samples,
            "templates": [name for given in self.template for name in given.split(",")] or None,
            "preferences": self.prefer or None,
        }
        return {"sharpen": _given(own), "chat": _given({"model": self.model})}


METHOD = Method()


def sharpen(
    prompt: str | None = None,
    /,
    *,
    output: Repeated = (),
    check: Repeated = (),
    file: Path | None = None,
    stored: Flag = False,
    agent: str | None = None,
    limit: Limit = None,
    method: Method = METHOD,
    explain: Flag = False,
    options: Options = DEFAULTS,
) -> None:
    """Get a better answer to a prompt.

    Args:
        prompt: The prompt.
        output: The answer to beat. Repeat it to rank several.
        check: What the answer must pass, such as max_words=20; may be repeated.
        file: Sharpen each row of a file with prompt, and perhaps output and checks.
        stored: Sharpen the goal's stored prompts, each from its highest-rated output.
        agent: Sharpen the stored prompts of this agent.
        limit: At most this many prompts.
        explain: Show each prompt sent, each score, and why the winner won.
    """
    if [prompt is not None, file is not None, stored or agent is not None].count(True) != 1:
        raise InputError("Give one of a prompt, --file FILE or --stored.")
    if output and prompt is None:
        raise InputError("--output goes with one prompt. In a file, use the column output.")
    checks = parse_checks(check, "--check")
    tasks = read_tasks(file)[:limit] if file else []
    if prompt is not None:
        tasks = [checked(Task(Prompt(prompt), outputs=output), "Cannot sharpen")]
    changes = method.changes(len(output))
    if explain:
        changes["sharpen"]["skip_if_completed"] = False
    with options.store(**changes) as store, traced(store, "sharpen"):
        tasks = tasks or _stored(store, agent, limit)
        tasks = [replace(task, checks=task.checks + checks) for task in tasks]
        results = list(progress(sharpen_all(Toolkit.of(store), tasks), "Sharpening", len(tasks)))
    if prompt is not None and results[0].winner.failure:
        raise InputError(results[0].reason)
    for task, result in zip(tasks, results, strict=True):
        if options.json:
            print_json(_fields(task, result, explain))
        elif explain or prompt is not None:
            print_sharpening(result, explain)
    if prompt is None and not options.json:
        _print_batch(tasks, results, options)


def tune(
    file: Path | None = None,
    /,
    *,
    prompt: Flag = False,
    evaluate: Flag = False,
    template: Repeated = (),
    model: Repeated = (),
    options: Options = DEFAULTS,
) -> None:
    """Learn which templates and how many samples pay.

    Args:
        file: Prompts to store first, with their checks.
        prompt: Tune a system prompt of examples, in place of the policy.
        evaluate: Tune nothing; compare the policy in use with other strategies on test prompts.
        template: Try only this template, or none; may be repeated.
        model: Also try this model for each template; may be repeated.
    """
    if prompt and evaluate:
        raise InputError("Give --prompt or --evaluate, not both.")
    tasks = read_tasks(file) if file else []
    names = [name for given in template for name in given.split(",") if name != "none"] if template else None
    changes = {"sharpen": _given({"tune_templates": names, "tune_models": model or None})}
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
        found = {"policy": tuned.policy.describe(), "falls_after": tuned.falls_after} if tuned else {}
        return print_json(attempt_fields(attempt) | found | {"leaderboard": standings})
    if standings:
        _print_standings(standings)
    if tuned:
        if tuned.falls_after:
            console.print(f"The true score stops rising after {tuned.falls_after} of the samples.")
        if not tuned.policy.steps and names != []:
            console.print("No template pays for its tokens.")
        console.print(f"Policy: {tuned.policy.describe()}.")
    if not evaluate:
        _print_outcome(attempt, options)


def bootstrap(
    file: Path | None = None,
    /,
    *,
    samples: int | None = None,
    tournament: Flag = False,
    agent: str | None = None,
    limit: Limit = None,
    options: Options = DEFAULTS,
) -> None:
    """Turn bare prompts into pairs.

    Args:
        file: Rows of prompt, and perhaps checks. Without it, the stored prompts that have under two outputs.
        samples: Answers to each prompt; 4 unless set.
        tournament: Sample nothing; have the judge give the stored outputs Elo ratings.
        agent: Only the stored prompts of this agent.
        limit: At most this many prompts.
    """
    from strop.sharpen import bootstrap as labelling

    if file and tournament:
        raise InputError("--tournament rates stored outputs. Store the file first with `strop import FILE`.")
    tasks = read_tasks(file) if file else []
    with options.store(sharpen=_given({"samples": samples})) as store, traced(store, "bootstrap"):
        tasks = tasks or [
            task for task in stored_tasks(store, agent=agent) if (len(task.outputs) > 1) == tournament
        ]
        if not tasks:
            wanted = "two or more outputs" if tournament else "fewer than two outputs"
            raise InputError(f"No stored prompt has {wanted}. Give prompts with `strop bootstrap FILE`.")
        counts = (labelling.tournament if tournament else labelling.bootstrap)(store, tasks[:limit])
    if options.json:
        return print_json(counts)
    print_table([name.replace("_", " ") for name in counts], [list(counts.values())])
    if counts["no_verdict"]:
        console.print("The judge gave no verdict on some pairs. A stronger chat.judge_model would.")
    print_next("strop run", options.goal)


def export(
    folder: Path = Path("export"),
    /,
    *,
    labelled_only: Flag = False,
    include_test: Flag = False,
    options: Options = DEFAULTS,
) -> None:
    """Write winners as SFT and DPO files.

    Args:
        folder: Where sft.jsonl and dpo.jsonl go.
        labelled_only: Leave out the winners that sharpening picked.
        include_test: Also write test prompts. A model trained on them can no longer be measured by strop.
    """
    from strop.sharpen.export import export as write

    with options.store() as store:
        counts = write(store, folder, not labelled_only, include_test)
    if options.json:
        return print_json(counts | {"folder": folder})
    print_table(["file", "rows"], [(folder / f"{name}.jsonl", counts[name]) for name in ("sft", "dpo")])
    if counts["held_out"]:
        console.print(f"{counts['held_out']} test prompts were left out.")


def print_sharpening(result: Sharpening, explain: bool = False) -> None:
    for number, candidate in enumerate(result.candidates if explain else (), 1):
        verdict = candidate.failure or (
            "no score" if candidate.score is None else f"score {candidate.score:.2f}"
        )
        by = f" by {candidate.model}, {candidate.tokens} tokens" if candidate.model else ""
        console.print(f"Candidate {number}: {candidate.source}{by}; {verdict}", style="bold")
        for message in candidate.sent:
            console.print(indent(message["content"], "  > ", lambda _: True), style="dim")
        if candidate.review:
            console.print(indent(candidate.review, "  # ", lambda _: True), style="dim")
        console.print(indent(candidate.text, "  ") + "\n")
    console.print(result.output + "\n")
    console.print(f"{result.reason} {result.tokens:,} tokens.", style="dim")


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _stored(store: Store, agent: str | None, limit: int | None) -> list[Task]:
    if not (tasks := stored_tasks(store, agent=agent, limit=limit)):
        whose = f" of the agent {agent}" if agent else ""
        raise InputError(f"The goal {store.settings.goal} has no stored prompts{whose}.")
    ranking = store.settings.sharpen.mode == "compare_mrq"
    return [task if ranking else replace(task, outputs=task.outputs[:1]) for task in tasks]


def _fields(task: Task, result: Sharpening, explain: bool) -> dict[str, Any]:
    hidden = () if explain else ("sent", "review", "logprob")
    return {
        "prompt": task.prompt.text,
        "output": None if result.winner.failure else result.output,
        "improved": result.improved,
        "tokens": result.tokens,
        "selector": result.selector,
        "reason": result.reason,
        "candidates": [{n: v for n, v in vars(c).items() if n not in hidden} for c in result.candidates],
    }


def _print_batch(tasks: Sequence[Task], results: Sequence[Sharpening], options: Options) -> None:
    rows = [
        (
            shorten(task.prompt.text, 40),
            result.winner.source,
            shorten(result.winner.failure or result.output, 60),
        )
        for task, result in zip(tasks[:20], results, strict=False)
    ]
    print_table(["prompt", "winner", "output"], rows)
    improved, failed = sum(r.improved for r in results), sum(bool(r.winner.failure) for r in results)
    selectors = " and ".join(sorted({result.selector for result in results}))
    console.print(
        f"Of {len(results):,} answers, {improved:,} were replaced (by {selectors}) and {failed:,} failed, "
        f"for {sum(r.tokens for r in results):,} tokens. --json prints them all."
    )
    print_next("strop export", options.goal)


def _print_standings(standings: Sequence[Standing]) -> None:
    print_table(HEADERS, [found.cells() for found in standings])
    console.print(grading_note(standings))


def _print_outcome(attempt: Attempt | None, options: Options) -> None:
    if attempt:
        print_attempt(attempt)
    else:
        console.print("No change: that is what is already in use.")
