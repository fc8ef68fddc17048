"""The command that gets better answers from the LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent, shorten
from typing import Any, get_args

from cyclopts import Parameter

from strop.conversations import Prompt
from strop.errors import InputError
from strop.progress import progress
from strop.reward import Claim, least_supported
from strop.scoring import parse_checks
from strop.settings.sharpen import Mode, SelectorName
from strop.sharpen import Models, Sharpening, Task, checked, read_tasks, sharpen_all, stored_tasks, traced
from strop.store import Store
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Limit,
    Options,
    Repeated,
    console,
    given,
    print_json,
    print_next,
    print_table,
)
from strop_flows.stack import errands


@Parameter(name="*")
@dataclass(frozen=True)
class Method:
    """
    Args:
        mode: How to sharpen; by the champion policy unless set.
        by: What picks the winner: reward, checks, judge, agreement, logprob, or your own FILE.py:FUNCTION.
        samples: Answers to choose from.
        template: A template to rewrite with, as NAME or NAME@MODEL; may be repeated.
        prefer: What you like in an answer, in words; may be repeated.
        model: The chat model.
    """

    mode: Mode | None = None
    by: str | None = None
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
        built_in = self.by is None or self.by in get_args(SelectorName)
        own = {
            "mode": self.mode or implied,
            "selector": self.by if built_in else "own",
            "samples": self.samples,
            "templates": [name for names in self.template for name in names.split(",")] or None,
            "preferences": self.prefer or None,
        }
        scorer = {} if built_in else {"by": self.by}
        return {"sharpen": given(**own), "scorer": scorer, "chat": given(model=self.model)}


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
        explain: Show each prompt sent, each score and least supported sentence, and why the winner won.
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
    with options.store(**changes) as store:
        tasks = tasks or _stored(store, agent, limit)
        tasks = [replace(task, checks=task.checks + checks) for task in tasks]
        if prompt is None:
            results, claims = sharpened(store, tasks, explain)
        else:
            results, claims = errands.run(store, sharpened, tasks, explain)
    if prompt is not None and results[0].winner.failure:
        raise InputError(results[0].reason)
    for task, result, doubts in zip(tasks, results, claims, strict=True):
        if options.json:
            print_json(_fields(task, result, doubts))
        elif explain or prompt is not None:
            print_sharpening(result, doubts)
    if prompt is None and not options.json:
        _print_batch(tasks, results, options)


def sharpened(
    store: Store, tasks: list[Task], explain: bool
) -> tuple[list[Sharpening], list[list[Claim | None]]]:
    """Each task's result and, to explain it, each candidate's least supported sentence."""
    models = Models.of(store)
    with traced(store, "sharpen"):
        results = list(progress(sharpen_all(models, tasks), "Sharpening", len(tasks)))
    if not explain:
        return results, [[] for _ in results]
    doubt = models.reward.features.least_supported if models.reward else least_supported
    return results, [
        [doubt(task.prompt.text, candidate.text) for candidate in result.candidates]
        for task, result in zip(tasks, results, strict=True)
    ]


def print_sharpening(result: Sharpening, doubts: Sequence[Claim | None] = ()) -> None:
    """With each candidate's least supported sentence, it explains each candidate too."""
    for number, (candidate, doubt) in enumerate(zip(result.candidates, doubts, strict=False), 1):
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
        if doubt:
            console.print(f"  Least supported ({doubt.support:.0%}): {doubt.sentence}", style="dim")
            console.print(f"  Nearest passage: {doubt.passage}\n", style="dim")
    console.print(result.output + "\n")
    console.print(f"{result.reason} {result.tokens:,} tokens.", style="dim")


def _stored(store: Store, agent: str | None, limit: int | None) -> list[Task]:
    if not (tasks := stored_tasks(store, agent=agent, limit=limit)):
        whose = f" of the agent {agent}" if agent else ""
        raise InputError(f"The goal {store.settings.goal} has no stored prompts{whose}.")
    ranking = store.settings.sharpen.mode == "compare_mrq"
    return [task if ranking else replace(task, outputs=task.outputs[:1]) for task in tasks]


def _fields(task: Task, result: Sharpening, doubts: Sequence[Claim | None]) -> dict[str, Any]:
    hidden = () if doubts else ("sent", "review", "logprob")
    candidates = [{n: v for n, v in vars(c).items() if n not in hidden} for c in result.candidates]
    for fields, doubt in zip(candidates, doubts, strict=False):
        fields["least_supported"] = doubt and vars(doubt)
    return {
        "prompt": task.prompt.text,
        "output": None if result.winner.failure else result.output,
        "improved": result.improved,
        "tokens": result.tokens,
        "selector": result.selector,
        "reason": result.reason,
        "candidates": candidates,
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
