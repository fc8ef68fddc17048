"""The finalist against the starting text on the test split: quality, tokens, latency and the user's own checks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from strop.behaviour import Case, Run, case_scorer, example, load_cases, sides
from strop.evolve.scorers import final_scorer
from strop.evolve.search.race import Search
from strop.evolve.search.rollouts import Perform, through_agent
from strop.evolve.targets.target import Parts, Target
from strop.evolve.test_command import run_tests
from strop.llm import chat_model
from strop.release import (
    MAX_UNSCORED,
    Comparison,
    Constraint,
    Estimate,
    Evidence,
    Pair,
    Side,
    estimate,
    gate,
    lead,
)
from strop.scoring import Identity, verified
from strop.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BeforeAfter:
    before: float
    after: float
    difference: Estimate
    significant: bool

    def stated(self) -> str:
        gap = self.difference
        return f"{self.before:.4g} to {self.after:.4g}, {gap.mean:+.3g} [{gap.low:+.3g}, {gap.high:+.3g}]"


def evidence(
    store: Store, search: Search, selectors: Sequence[Identity], finalist: Parts, test: Sequence[Case]
) -> tuple[Evidence, list[Pair[Case, Run]]]:
    target, chat, settings = search.constraints.target, store.settings.chat, search.settings
    scorer = final_scorer(
        store, target, test, chat_model(chat, settings.verifier_model or chat.judge_model, store)
    )
    parallel = search.rollouts.concurrency
    new, old = _sides(search.rollouts.perform, target, finalist, parallel)
    examples = [example(case, target.category(case)) for case in test]
    comparison = Comparison(new, old, scorer, selectors, parallel)
    # Stopping at the first clear lead would report a lucky one, and could miss an example that code breaks.
    found, pairs = comparison.run(examples, gate.next_alpha(store, target.name), early=False)
    costs = {name: change.stated() for name, change in changes(pairs).items() if name != "quality"}
    constraints = [*found.constraints, *(_benchmark(store, target, finalist, p) for p in settings.benchmarks)]
    if settings.test_command:
        code, output = run_tests(store.settings, target, finalist)
        if code != 0:
            log.warning("The test command failed on the finalist:\n%s", output)
        constraints.insert(
            len(found.constraints),
            Constraint(
                "test command", code == 0, "it ran out of time" if code is None else f"it exited with {code}"
            ),
        )
    return replace(
        found,
        against="the starting text",
        constraints=tuple(constraints),
        verified=all(verified(grader, selectors) for grader in scorer.graders),
        screened_out=search.total(finalist, search.validation) == 0,
        notes={"optimiser": settings.optimiser} | costs | found.notes,
    ), pairs


def changes(pairs: Sequence[Pair[Case, Run]]) -> dict[str, BeforeAfter]:
    measured: dict[str, list[tuple[float, float]]] = {
        "quality": [pair.scores for pair in pairs],
        "tokens": [(pair.candidate.tokens, pair.incumbent.tokens) for pair in pairs],
        "seconds": [(pair.candidate.seconds, pair.incumbent.seconds) for pair in pairs],
    }
    groups, found = [str(pair.example.group) for pair in pairs], {}
    for name, both in measured.items():
        after, before = map(fmean, zip(*both, strict=True))
        gap = estimate(
            [new - old for new, old in both], groups, bounds=(-1, 1) if name == "quality" else None
        )
        found[name] = BeforeAfter(before, after, gap, not gap.low <= 0 <= gap.high)
    return found


def _sides(perform: Perform, target: Target, finalist: Parts, parallel: int) -> list[Side[Case, Run]]:
    return sides(
        parallel, lambda case, _: perform(finalist, case), lambda case, _: perform(target.parts, case)
    )


def _benchmark(store: Store, target: Target, finalist: Parts, path: Path) -> Constraint:
    """A clear drop fails. One past the tolerance that could be chance leaves the verdict open."""
    cases, parallel = load_cases(path), store.settings.agent.parallel
    new, old = _sides(through_agent(store, target), target, finalist, parallel)
    scorer = case_scorer(store.changed(agent={"validators": True}), cases)
    pairs, unscored = Comparison(new, old, scorer, (), parallel).play([(example(case), 0) for case in cases])
    if len(unscored) > MAX_UNSCORED * len(cases):
        return Constraint(
            f"benchmark {path.name}", None, f"{len(unscored)} of {len(cases)} cases had no score"
        )
    found = lead(pairs)
    passed = False if found.high < 0 else found.mean >= -store.settings.evolve.tolerance or None
    return Constraint(f"benchmark {path.name}", passed, f"{found.percent(signed=True)} points, n={found.n}")
