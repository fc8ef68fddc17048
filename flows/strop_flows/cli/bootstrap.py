"""Commands that make pairs from bare prompts, and write the winners out."""

from pathlib import Path

from strop.errors import InputError
from strop.sharpen import Task, read_tasks, stored_tasks, traced, unasked
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Limit,
    Options,
    console,
    given,
    print_json,
    print_next,
    print_table,
)


def bootstrap(
    file: Path | None = None,
    /,
    *,
    samples: int | None = None,
    tournament: Flag = False,
    agent: str | None = None,
    limit: Limit = None,
    by: str | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Turn bare prompts into pairs.

    Args:
        file: Rows of prompt, and perhaps checks. Without it, stored prompts with under two outputs, and logs.
        samples: Answers to each prompt; 4 unless set.
        tournament: Sample nothing; have the judge give the stored outputs Elo ratings.
        agent: Only the stored prompts of this agent.
        limit: At most this many prompts.
        by: Your own scorer, such as FILE.py:FUNCTION, to label with in place of checks or the judge.
    """
    from strop.sharpen import bootstrap as labelling

    if file and tournament:
        raise InputError("--tournament rates stored outputs. Store the file first with `strop import FILE`.")
    if by and tournament:
        raise InputError("--tournament is played by the judge. Leave out --by, or --tournament.")
    tasks = read_tasks(file) if file else []
    with (
        options.store(sharpen=given(samples=samples), scorer=given(by=by)) as store,
        traced(store, "bootstrap"),
    ):
        tasks = tasks or [
            task for task in stored_tasks(store, agent=agent) if (len(task.outputs) > 1) == tournament
        ]
        if not (file or tournament):
            logs = [r for r in unasked(store, limit) if agent in (None, r.agent)]
            tasks += [Task(r.prompt, outputs=(r.output.text,)) for r in logs]
        if not tasks:
            wanted = "two or more outputs" if tournament else "fewer than two outputs"
            raise InputError(f"No stored prompt has {wanted}. Give prompts with `strop bootstrap FILE`.")
        counts = (labelling.tournament if tournament else labelling.bootstrap)(store, tasks[:limit])
    if options.json:
        return print_json(counts)
    print_table([name.replace("_", " ") for name in counts], [list(counts.values())])
    if counts["no_verdict"] and (tournament or not store.settings.scorer.by):
        console.print("The judge gave no verdict on some pairs. A stronger chat.judge_model would.")
    if any(counts.get(name) for name in ("pairs_by_checks", "pairs_by_judge", "matches")):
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
    from strop.labels import export_winners
    from strop.sharpen import picked_winners

    with options.store() as store:
        counts = export_winners(store, folder, [] if labelled_only else picked_winners(store), include_test)
    if options.json:
        return print_json(counts | {"folder": folder})
    print_table(["file", "rows"], [(folder / f"{name}.jsonl", counts[name]) for name in ("sft", "dpo")])
    if counts["held_out"]:
        console.print(f"{counts['held_out']} test prompts were left out.")
