"""Evolve one file: gather examples, search, compare on the test split, and go to the gate."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from strop.behaviour import Case, Run, load_cases
from strop.errors import InputError
from strop.evolve.evidence import BeforeAfter, changes, evidence
from strop.evolve.examples import served, sources
from strop.evolve.examples.dataset import Dataset, split
from strop.evolve.scorers import search_scorer
from strop.evolve.search.constraints import Constraints
from strop.evolve.search.race import Search, affordable
from strop.evolve.search.rollouts import Metered, Rollouts, through_agent
from strop.evolve.submission import diff, starting_point, submit_text
from strop.evolve.targets.target import Target
from strop.evolve.test_command import run_tests
from strop.llm import chat_model
from strop.mining import archive
from strop.release import gate
from strop.scoring import Scorer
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
    scorer: str
    """What steered the search."""
    unscored: dict[str, int]
    """Answers that the search set aside, by reason."""
    diff: str = ""
    comparison: dict[str, BeforeAfter] | None = None
    attempt: gate.Attempt | None = None
    """None when nothing changed."""
    branch: str | None = None
    """Where repaired code was committed."""


def evolve(
    store: Store, path: Path | None, section: str | None = None, golden: Path | None = None
) -> Evolution:
    """Without a path, it is the system prompt of the logged traffic."""
    if golden and sources.holds_cases(golden):
        store = store.changed(evolve={"agent": True})
    start = starting_point(store, path, section) if path else served.served_start(store, section)
    target = start.target
    _check_before_spending(store, target)
    dataset, origins = _gather(store, target, golden, named=path is not None)
    judge = Metered(chat_model(store.settings.chat, store.settings.chat.judge_model, store))
    scorer = search_scorer(store, target, dataset.train + dataset.validation, judge)
    search = _search(store, target, dataset, scorer, judge)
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
        scorer=scorer.identity.name,
        unscored=dict(Counter(search.rollouts.unscored())),
    )
    if finalist == target.parts:
        return result
    found, pairs = evidence(store, search, scorer.graders, finalist, test)
    attempt = submit_text(store, start, finalist, found, pairs, "evolve", result.examples | result.spent)
    return replace(result, diff=diff(target, finalist), comparison=changes(pairs), attempt=attempt)


def optimise(search: Search) -> None:
    """The chosen optimiser runs, or the run fails. No other takes its place."""
    if search.settings.optimiser == "gepa":
        from strop.evolve.search import by_gepa

        by_gepa.optimise(search)
    else:
        from strop.evolve.search import by_mipro

        by_mipro.optimise(search)


def _check_before_spending(store: Store, target: Target) -> None:
    settings = store.settings.evolve
    target.check_settings(settings)
    if not (store.settings.chat.configured or settings.reflection_model):
        log.warning("The built-in model is too small to rewrite a text well. Set chat.url and chat.model.")
    for path in settings.benchmarks:
        load_cases(path)
    if settings.test_command:
        code, output = run_tests(store.settings, target, target.parts)
        if code != 0:
            raise InputError(
                f"The test command already fails, with {code}, in a copy of the project: {output}"
            )


def _gather(store: Store, target: Target, golden: Path | None, named: bool) -> tuple[Dataset, dict[str, int]]:
    if golden:
        cases = sources.golden(golden, target, store.settings.scorer.by)
        return split(store, cases), {"golden": len(cases)}
    if target.kind == "prompt" and (traffic := served.from_traffic(store, target)):
        return traffic
    if not named:
        raise InputError(
            "Too few different requests are logged under this system prompt to test a new one. "
            "About 100 are enough. Until then, give --examples."
        )
    settings = store.settings.evolve
    mined = sources.mined(archive.stored(store), target)
    writer = chat_model(store.settings.chat, settings.reflection_model, store)
    written = sources.synthetic(writer, target, settings.examples - len(mined))
    return split(store, mined + written), {"mined": len(mined), "model_written": len(written)}


def _search(
    store: Store, target: Target, dataset: Dataset, scorer: Scorer[Case, Run], judge: Metered
) -> Search:
    chat, settings = store.settings.chat, store.settings.evolve
    model = chat_model(chat, replay=store)
    if settings.agent:
        rollouts = Rollouts(through_agent(store, target), scorer, store.settings.agent.parallel)
    else:
        rollouts = Rollouts(partial(target.answer, model, store.settings), scorer, model.concurrency)
    constraints = Constraints(target, store.settings, dataset.train, dataset.test)
    reflector = Metered(chat_model(chat, settings.reflection_model, store))
    return Search(constraints, affordable(dataset.validation, settings.calls), rollouts, reflector, judge)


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
    log.warning("%s: %s calls allow %s. The test adds up to %s.", cost, settings.calls, allows, 2 * test)
