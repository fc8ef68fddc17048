"""Commands that train and use a reward model."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import strop.reward
from strop.errors import InputError
from strop.release import REWARD, Estimate, champions
from strop.reward import no_model, required_model
from strop.settings.reward import Preset
from strop.store import Store
from strop_flows.cli.labels import OWN_LAYOUT, LayoutOptions
from strop_flows.cli.terminal import (
    DEFAULTS,
    Flag,
    Options,
    attempt_fields,
    console,
    given,
    print_attempt,
    print_decision,
    print_json,
    print_table,
    print_verdict,
)
from strop_flows.orchestration import orchestrated, start_early
from strop_flows.stack import errands

if TYPE_CHECKING:
    from strop_flows.reward import RewardRun

SCORING_ROWS = 2048
TITLES = {
    "accuracy": "accuracy on pairs",
    "longer_wins": "  longer output wins",
    "thumbs_ranked": "liked answer ranked above disliked",
    "thumbs_ranked_by_length": "  length alone",
    "thumbs": "thumbs (1 - Brier score)",
    "thumbs_base_rate": "  base rate",
    "thumbs_by_length": "  length alone",
    "best_of_n": "true score of the pick",
    "random": "  random",
    "longest": "  longest",
    "oracle": "  oracle",
}


def run(
    *,
    preset: Preset | None = None,
    agent: str | None = None,
    limit: int | None = None,
    start_from: str | None = None,
    by: str | None = None,
    online: Flag = False,
    options: Options = DEFAULTS,
) -> None:
    """Extract, validate, train, evaluate and gate a reward model.

    Args:
        preset: Which sources to use. Unless set it is `auto`: those that pay, in the time allowed.
        agent: Learn only from this agent's prompts. The model is still tested on every agent's.
        limit: Use at most this many labels.
        start_from: Another goal, whose champion to start from.
        by: Your own scorer, such as FILE.py:FUNCTION. It grades the new model's picks at the gate.
        online: Take one step of online learning, as `strop up` does every hour, in place of training afresh.
    """
    if online:
        if preset or agent or limit or start_from or by:
            raise InputError(
                "--online builds on the reward model in use, so it takes no other choice but --goal."
            )
        return _look(options)
    changes = {
        "features": given(preset=preset),
        "extract": given(agent=agent, limit=limit),
        "train": given(start_from=start_from),
        "scorer": given(by=by),
    }
    with options.store(**changes) as store:
        start_early(store.settings)
        from strop_flows.reward import reward_flow

        with orchestrated(store.settings):
            outcome = reward_flow(store.settings.goal, changes=changes)
    if options.json:
        return print_json(
            attempt_fields(outcome.attempt)
            | {"labels": outcome.labels, "advice": outcome.note, "ladder": outcome.ladder}
        )
    print_outcome(outcome)


def _look(options: Options) -> None:
    with options.store() as store:
        found = strop.reward.look(store)
    if options.json:
        progress = {"new_labels": found.new_labels, "wealth": found.evidence, "threshold": found.threshold}
        return print_json(attempt_fields(found.attempt) | progress | {"advice": found.note})
    if found.attempt:
        return print_attempt(found.attempt)
    console.print(found.note)
    if found.threshold:
        console.print(
            f"After {found.new_labels:,} new labels the evidence for it is {found.evidence:.3g}, "
            f"and {found.threshold:.3g} decides.",
            style="dim",
        )


def print_outcome(outcome: "RewardRun") -> None:
    counts = outcome.labels
    console.print(
        f"{counts['pairs']:,} pairs ({counts['ties']:,} ties, {counts['conflicts']:,} conflicts) and "
        f"{counts['thumbs']:,} single ratings; {sum(counts['set_aside'].values()):,} set aside."
    )
    if not (attempt := outcome.attempt):
        return console.print(outcome.note)
    for reason in outcome.ladder:
        console.print(reason, style="dim")
    print_verdict(attempt)
    print_figures(attempt.verdict.notes["metrics"], "on labels that it never saw")
    if attempt.verdict.outcome == "better":
        console.print(outcome.note)
    print_decision(attempt)


def print_figures(figures: dict[str, Estimate], title: str) -> None:
    def shown(name: str, found: Estimate) -> str:
        share = name not in ("best_of_n", "random", "longest", "oracle") or figures["oracle"].high <= 1
        return found.percent() if share else f"{found.mean:.3g} [{found.low:.3g}, {found.high:.3g}]"

    rows = [
        (TITLES[name], shown(name, found), f"{found.n:,}")
        for name, found in figures.items()
        if name in TITLES
    ]
    print_table([title, "score [95% interval]", "n"], rows)


def evaluate(
    file: Path,
    /,
    *,
    version: int | None = None,
    layout: LayoutOptions = OWN_LAYOUT,
    options: Options = DEFAULTS,
) -> None:
    """Measure a reward model on a labelled file. Nothing in it becomes training data.

    Args:
        file: Pairs, thumbs or candidate sets.
        version: The champion unless given.
    """
    with options.store() as store:
        model = required_model(store, version)
        from strop.reward import evaluate_file

        result = evaluate_file(store, model, file, layout.parsed())
    if options.json:
        lead = next(iter(result.figures.values()))
        fields: dict[str, Any] = {name: found.mean for name, found in result.figures.items()}
        fields |= {"interval": [lead.low, lead.high], "n": lead.n, "version": model.version}
        return print_json(fields | asdict(result))
    print_figures(result.figures, f"version {model.version}")
    if result.seen:
        console.print(
            f"{result.seen:,} of its prompts are in a training split, so this may flatter the model.",
            style="yellow",
        )


def score(
    file: Path,
    /,
    *,
    version: int | None = None,
    layout: LayoutOptions = OWN_LAYOUT,
    options: Options = DEFAULTS,
) -> None:
    """Score rows of prompt and output. Prints JSON Lines, in the file's order.

    Args:
        file: Rows with a prompt and an output.
        version: The champion unless given.
    """
    from strop.conversations import read_outputs

    with options.store() as store:
        number = champions(store).get(REWARD.name) if version is None else version
        if number is None:
            raise no_model(store)
        rows, scored = read_outputs(file, layout.parsed()), list[tuple[float, float]]()
        while examples := list(islice(rows, SCORING_ROWS)):
            if version is None and not scored and len(examples) <= errands.FEW_TEXTS:
                scored += errands.run(store, scores_of, number, examples)
            else:
                scored += scores_of(store, number, examples)
    for value, uncertainty in scored:
        print_json({"score": round(value, 5), "uncertainty": round(uncertainty, 5), "version": number})


def scores_of(store: Store, version: int, examples: list[tuple[str, str]]) -> list[tuple[float, float]]:
    """Each score with its uncertainty."""
    scores = required_model(store, version).score(examples, store)
    return list(zip(scores.values.tolist(), scores.uncertainty.tolist(), strict=True))
