"""Evolve one file: gather examples, search, compare on the test split, and go to the gate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from strop.behaviour.cases import Case, load_cases
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import InputError
from strop.evolve import comparison
from strop.evolve.comparison import Change
from strop.evolve.examples import sources
from strop.evolve.examples.dataset import Dataset, split
from strop.evolve.fitness import Fitness
from strop.evolve.search.constraints import Constraints
from strop.evolve.search.race import Search
from strop.evolve.search.rollouts import Metered, Rollouts, through_agent
from strop.evolve.submission import diff, starting_point, submit_text
from strop.evolve.targets.target import Target
from strop.evolve.test_command import run_tests
from strop.llm.client import chat_model
from strop.mining import archive
from strop.release import gate
from strop.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evolution:
    asset: str
    optimiser: str
    examples: dict[str, int]
    """Counts by where they came from, and by split."""
    examples_needed: int
    spent: dict[str, int]
    dropped: dict[str, int]
    """Proposals that went no further, by reason."""
    diff: str = ""
    comparison: dict[str, Change] | None = None
    attempt: gate.Attempt | None = None
    """None when nothing changed."""


def evolve(store: Store, path: Path, section: str | None = None, golden: Path | None = None) -> Evolution:
    if golden and sources.holds_cases(golden):
        store = store.changed(evolve={"agent": True})
    start = starting_point(store, path, section)
    target = start.target
    _check_before_spending(store, target)
    cases, origins = _gather(store, target, golden)
    dataset = split(store, cases)
    search = _search(store, target, dataset)
    test = dataset.test[: search.settings.test_limit]
    _announce(search, len(test))
    optimise(search)
    finalist = search.leader()
    sizes = {"train": len(dataset.train), "validation": len(search.validation), "test": len(test)}
    result = Evolution(
        asset=target.name,
        optimiser=search.settings.optimiser,
        examples=origins | sizes | {"set_aside": dataset.set_aside},
        examples_needed=dataset.examples_needed(),
        spent={"calls": search.calls, "reflections": search.reflector.calls, "tokens": search.tokens},
        dropped=dict(search.dropped),
    )
    if finalist == target.parts:
        return result
    evidence, tested = comparison.evidence(store, search, finalist, test)
    attempt = submit_text(store, start, finalist, evidence, "evolve", result.examples | result.spent)
    if not evidence.verified:
        _offer_for_blind_review(store, start.name, attempt.version, tested)
    return replace(
        result, diff=diff(target, finalist), comparison=comparison.changes(tested), attempt=attempt
    )


def optimise(search: Search) -> None:
    """The chosen optimiser runs, or the run fails. No other takes its place."""
    if search.settings.optimiser == "gepa":
        from strop.evolve.search import by_gepa

        by_gepa.optimise(search)
    else:
        from strop.evolve.search import by_mipro

        by_mipro.optimise(search)


def _offer_for_blind_review(
    store: Store, name: str, version: int, tested: Sequence[comparison.Tested]
) -> None:
    """Stored without labels, both answers to each test task come up on the Compare page."""
    old, new = f"{name} starting text", f"{name} version {version}"
    records = [
        Record(Prompt.of(each.case.prompt), (Output(each.before.answer, old), Output(each.after.answer, new)))
        for each in tested
        if each.before.answer != each.after.answer
    ]
    save(store, records)


def _check_before_spending(store: Store, target: Target) -> None:
    settings = store.settings.evolve
    target.check_settings(settings)
    if not (store.settings.chat.configured or settings.reflection_model):
        log.warning("The built-in model is too small to rewrite a text well. Set chat.url and chat.model.")
    for path in settings.benchmarks:
        load_cases(path)
    if settings.test_command:
        code, output = run_tests(settings.test_command, target.path, target.source.encode())
        if code:
            raise InputError(
                f"The test command already fails, with {code}, in a copy of the project: {output}"
            )


def _gather(store: Store, target: Target, golden: Path | None) -> tuple[list[Case], dict[str, int]]:
    if golden:
        cases = sources.golden(golden, target)
        return cases, {"golden": len(cases)}
    settings = store.settings.evolve
    mined = sources.mined(archive.stored(store), target)
    writer = chat_model(store.settings.chat, settings.reflection_model, store)
    written = sources.synthetic(writer, target, settings.examples - len(mined))
    return mined + written, {"mined": len(mined), "model_written": len(written)}


def _search(store: Store, target: Target, dataset: Dataset) -> Search:
    chat, settings = store.settings.chat, store.settings.evolve
    model, judge = chat_model(chat, replay=store), Metered(chat_model(chat, chat.judge_model, store))
    fitness = Fitness(judge, settings.weights, target)
    if settings.fitness == "reward":
        from strop.reward.loading import champion_model

        fitness = replace(fitness, reward=champion_model(store))
        if not fitness.reward:
            raise InputError("evolve.fitness is reward, and there is no reward model yet. See `strop run`.")
    if settings.agent:
        rollouts = Rollouts(through_agent(store, target), fitness, store.settings.agent.parallel)
    else:
        rollouts = Rollouts(partial(target.answer, model, store.settings), fitness, model.concurrency)
    constraints = Constraints(target, store.settings, dataset.train, dataset.test)
    reflector = Metered(chat_model(chat, settings.reflection_model, store))
    # A validation pass takes at most a sixth of the budget, unless that would leave it too small to tell.
    return Search(constraints, dataset.validation[: max(10, settings.calls // 6)], rollouts, reflector, judge)


def _announce(search: Search, test: int) -> None:
    settings, validation = search.settings, len(search.validation)
    fixed, each = validation, validation
    if settings.optimiser == "gepa":
        fixed, each = 2 * validation - len(search.screen), 2 * search.minibatch + len(search.screen)
    proposals = (settings.calls - fixed) // each
    cost = f"Validation costs {fixed} calls, and each proposal up to {each}"
    if proposals < 1:
        raise InputError(
            f"{cost}, so a budget of {settings.calls} allows none. Use --calls {fixed + 5 * each}."
        )
    allows = "only one full proposal" if proposals == 1 else f"{proposals} full proposals"
    log.warning("%s: %s calls allow %s. The test adds %s.", cost, settings.calls, allows, 2 * test)
