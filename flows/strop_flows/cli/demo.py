"""The whole loop on the bundled sample, in a home of its own."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from strop.conversations import Layout, read_records, save
from strop.release import Attempt, assets, decisions, ledger
from strop.reward import champion_model
from strop.settings import load_settings
from strop.store import Store, open_store
from strop_flows.cli.terminal import (
    DEFAULTS,
    Options,
    attempt_fields,
    console,
    print_attempt,
    print_json,
    print_next,
)
from strop_flows.orchestration import orchestrated, start_early
from strop_flows.stack import services

SAMPLE = Path(__file__).parents[1] / "sample" / "tasks.jsonl"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS, FIRST_SHARE = 180, 0.25
REQUESTS = SAMPLE.with_name("requests.jsonl")
OLD_PROMPT = "You are the assistant of a camping shop. Be friendly."
NEW_PROMPT = "Answer in one sentence, with the exact figure from the notes."
PROMPT = "Describe a lighthouse in one short sentence. Do not use any commas."


def demo(*, options: Options = DEFAULTS) -> None:
    """Run the whole loop on the bundled sample. Your own data and champions are not touched."""
    console.stderr = options.json
    with _own_home() as store:
        from strop_flows.reward import control_flow, reward_flow

        records = list(read_records(SAMPLE, Layout()))[:PROMPTS]
        first = int(len(records) * FIRST_SHARE)
        with orchestrated(store.settings):
            _step(f"1. Train on the labels of {first} prompts")
            save(store, records[:first])
            attempts = [_decide(store, reward_flow().attempt)]
            save(store, records[first:])
            _step(f"2. As a control, train on all {len(records)} prompts with their labels shuffled")
            attempts.append(_decide(store, control_flow().attempt))
            _step("3. Train on their real labels")
            attempts.append(_decide(store, reward_flow().attempt))
        _step("4. Roll back")
        if assets.champions(store):
            entry = decisions.rollback(store, assets.REWARD.name, "demo")
            console.print(f"Version {entry.version} is out; the champion is {entry.other or 'none'}.")
        _step("5. Try an edited system prompt on a small local model, as `strop try` does")
        tried = _try(store)
        _step("6. Sharpen an answer from that model")
        sharpened = _sharpen(store)
        summary = {
            "tried": tried,
            "champions": assets.champions(store),
            "ledger": ledger.history(store),
            "home": store.settings.home,
        }
    console.stderr = False
    if options.json:
        return print_json(
            {"attempts": [attempt_fields(a) for a in attempts], "sharpened": sharpened} | summary
        )
    command = "strop" if shutil.which("strop") else shlex.quote(os.path.relpath(sys.argv[0]))
    console.print(f"\nTo look around: STROP_HOME={shlex.quote(str(store.settings.home))} {command} up")
    print_next(f"{command} import YOUR_LABELS.csv && {command} run")


@contextmanager
def _own_home() -> Iterator[Store]:
    """A fresh home under default settings, out of reach of the user's servers and strop.toml."""
    home = load_settings().folder("demo")
    environment, folder = dict(os.environ), Path.cwd()
    for name in environment:
        if name.upper().startswith(("STROP_", "MLFLOW_TRACKING_", "PREFECT_API_")):
            del os.environ[name]
    os.environ["STROP_HOME"] = str(home)
    os.chdir(home)
    services.stop(load_settings())
    shutil.rmtree(home)
    home.mkdir(mode=0o700)
    os.chdir(home)
    (home / "strop.toml").write_text('[features]\npreset = "fast"\n', encoding="utf-8")
    settings = load_settings()
    try:
        start_early(settings)
        with open_store(settings) as store:
            yield store
    finally:
        services.stop(settings)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)


def _sharpen(store: Store) -> dict[str, Any]:
    from strop.sharpen import sharpen_prompt

    store = store.changed(
        chat={"model": MODEL, "max_tokens": 48}, sharpen={"mode": "best_of_n", "samples": 8}
    )
    result = sharpen_prompt(store, champion_model(store), PROMPT)
    console.print(
        f"Prompt:       {PROMPT}\nFirst answer: {result.candidates[0].text}\nChosen:       {result.output}"
    )
    console.print(result.reason)
    return {"output": result.output, "improved": result.improved, "tokens": result.tokens}


def _try(store: Store) -> dict[str, Any]:
    from strop.evolve import Plan, candidates, try_changes
    from strop_flows.cli.trying import print_tried

    console.print(f"In use: {OLD_PROMPT}\nEdited: {NEW_PROMPT}")
    edited = store.settings.home / "edited.txt"
    edited.write_text(f"{NEW_PROMPT}\n", encoding="utf-8")
    scorer = {"by": f"{SAMPLE.with_name('scorer.py')}:short_and_exact"}
    store = store.changed(chat={"model": MODEL, "concurrency": 20}, scorer=scorer)
    tried = try_changes(store, Plan(candidates([edited.name]), OLD_PROMPT, REQUESTS))
    print_tried(tried)
    proposal = tried.attempt and tried.attempt.proposal
    if proposal:
        decisions.reconcile(store)
        console.print(f"It waits for a decision as proposal {proposal}.")
    return {"verdict": tried.results[0].verdict, "proposal": proposal}


def _step(title: str) -> None:
    console.print(f"\n{title}", style="bold")


def _decide(store: Store, attempt: Attempt | None) -> Attempt:
    """Show the verdict, and approve a proposal as its owner would."""
    assert attempt, "only a scheduled run ends without a verdict"
    figures = attempt.verdict.notes["metrics"]
    console.print(
        f"Accuracy {figures['accuracy'].percent()}; longer output wins {figures['longer_wins'].percent()}."
    )
    if attempt.proposal:
        decisions.approve(store, attempt.proposal, "demo", "the demo approves what passes the gate")
        attempt = replace(attempt, promoted=True)
    print_attempt(attempt)
    return attempt
