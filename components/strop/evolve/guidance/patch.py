"""Improve an agent's guidance: diagnose, patch, verify, apply, check in place, and revert if need be."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from strop.behaviour import Case, agent_runner, case_scorer, example
from strop.errors import InputError, ServiceError
from strop.evolve.examples.dataset import placed
from strop.evolve.guidance.block import find_block, with_block, write_block
from strop.evolve.guidance.current import Guidance, comparison_on, current_guidance
from strop.evolve.submission import diff, submit_text
from strop.evolve.targets.target import WHOLE
from strop.llm import chat_model
from strop.release import Attempt, Estimate, comparison, decisions, gate, version_count
from strop.scoring import verified
from strop.store import Store, key

Mode = Literal["suggest", "propose", "apply"]
SHARES = (0.5, 0.0)


@dataclass(frozen=True)
class Improvement:
    asset: str
    training_cases: int
    held_out_cases: int
    failures: dict[str, dict[str, int]] = field(default_factory=dict)
    """Training failures by category and cause. Empty when a saved suggestion was used."""
    diff: str = ""
    saved: Path | None = None
    attempt: Attempt | None = None
    in_place: Estimate | None = None
    """The lead on fresh runs after applying, which stopping early cannot flatter."""
    reverted: str | None = None
    """The regression for which the patch was taken back."""


def improve(store: Store, cases: Sequence[Case], mode: Mode = "suggest") -> Improvement:
    guidance = current_guidance(store)
    training, held_out = split_cases(store, cases)
    if not training or (mode != "suggest" and not held_out):
        raise InputError(
            f"There are {len(training)} training and {len(held_out)} held-out cases, and both kinds are "
            "needed. Add cases: about 80 held out show a gain of 15 points."
        )
    block, failures, draft = _suggestion(store, guidance, training, reuse=mode != "suggest")
    found = Improvement(guidance.name, len(training), len(held_out), failures)
    text = guidance.text if block is None else with_block(guidance.text, guidance.family, block)
    if text == guidance.text:
        return found
    saved = draft.with_suffix(".diff")
    found = replace(found, diff=diff(guidance.target, {WHOLE: text}), saved=saved)
    saved.write_bytes(found.diff.encode())
    if mode == "suggest":
        return found
    attempt = _verify(store, guidance, text, training, held_out)
    if mode == "apply" and attempt.proposal and not attempt.promoted:
        decisions.approve(store, attempt.proposal, reason="strop improve --mode apply")
        attempt = replace(attempt, promoted=True)
    found = replace(found, attempt=attempt)
    return (
        _check_in_place(store, guidance, text, held_out, found, attempt.version)
        if attempt.promoted
        else found
    )


def split_cases(store: Store, cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The training and the held-out cases. One that would join the two is in neither."""
    found = placed(store, cases, lambda case: f"case {case.cluster}", lambda _: SHARES)
    return (
        [case for case, placement in found if placement.split != "test"],
        [case for case, placement in found if placement.split == "test"],
    )


def _suggestion(
    store: Store, guidance: Guidance, training: Sequence[Case], reuse: bool
) -> tuple[str | None, dict[str, dict[str, int]], Path]:
    """A block, the failures behind it, and its file. What is applied is what was last suggested."""
    settings, runner = store.settings, agent_runner(store)
    tried = version_count(store, guidance.name)
    identity = key(store.goal_id, guidance.text, runner.identity, tried, *(case.prompt for case in training))
    draft = settings.folder("patches") / f"{guidance.family}-{identity % 16**8:08x}.xml"
    if reuse and draft.exists():
        saved = find_block(draft.read_text(encoding="utf-8-sig"), guidance.family)
        if saved is None:
            raise InputError(f"{draft} no longer holds an execution_guidance element. Mend it, or delete it.")
        return saved[0], {}, draft
    results = guidance.run_cases(store, training, replay=True)
    failures: dict[str, dict[str, int]] = {}
    for (category, cause), count in Counter(
        (r.case.category, r.cause) for r in results if r.outcome != "passed"
    ).items():
        failures.setdefault(category, {})[cause] = count
    writer = chat_model(settings.chat, settings.agent.writer_model, replay=store)
    block = write_block(writer, guidance.text, guidance.family, results, sample=tried)
    if block:
        draft.write_text(block, encoding="utf-8")
    return block, failures, draft


def _verify(
    store: Store, guidance: Guidance, text: str, training: Sequence[Case], held_out: Sequence[Case]
) -> Attempt:
    """Compare on held-out cases, without touching the user's file, and pass the result to the gate."""
    agent, alpha = store.settings.agent, gate.next_alpha(store, guidance.name)
    both = comparison_on(
        store, held_out, *(guidance.side(store, t, replay=True) for t in (text, guidance.text))
    )
    evidence, pairs = both.run(list(map(example, held_out)), alpha, agent.repeats, strict=agent.strict)
    teachers, graders = (case_scorer(store, cases).graders for cases in (training, held_out))
    evidence = replace(
        evidence, against="the present guidance", verified=all(verified(g, teachers) for g in graders)
    )
    facts = {"agent": agent_runner(store).identity}
    return submit_text(store, guidance, {WHOLE: text}, evidence, pairs, "improve", facts)


def _check_in_place(
    store: Store, earlier: Guidance, text: str, held_out: Sequence[Case], found: Improvement, version: int
) -> Improvement:
    decisions.reconcile(store)
    now, agent = current_guidance(store), store.settings.agent
    if now.text != text:
        raise ServiceError(
            f"Version {version} was approved, but is not in the file. `strop improve --revert` undoes it."
        )
    both = comparison_on(store, held_out, now.side(store), earlier.side(store, earlier.text))
    unchecked = f"Version {version} passed and was applied, but could not be checked in place."
    try:
        pairs, _ = both.play([(example(case), agent.repeats) for case in held_out])
        # A patch that stops the agent from running at all leaves no pairs.
        regression = comparison.regression(pairs) if pairs else "no run of it finished"
    except ServiceError as error:
        raise ServiceError(f"{unchecked} {error}") from error
    if regression:
        decisions.rollback(store, now.name, "in-place check", regression, expected=version)
    return replace(found, in_place=comparison.lead(pairs) if pairs else None, reverted=regression)
