"""The finalist against the starting text on the test split: quality, tokens and latency."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from strop.behaviour.cases import Case, load_cases
from strop.behaviour.comparison import Paired, no_category_worse
from strop.behaviour.runners import rubric_judge
from strop.behaviour.validators import check
from strop.errors import ServiceError
from strop.evolve.fitness import Fitness
from strop.evolve.search.race import Search
from strop.evolve.search.rollouts import Metered, Rollout, Rollouts, through_agent
from strop.evolve.targets.target import Parts, Target
from strop.evolve.test_command import run_tests
from strop.llm.client import chat_model, concurrently
from strop.release.statistics import Estimate, difference, estimate
from strop.release.verdict import Constraint, Evidence
from strop.store import Store

log = logging.getLogger(__name__)

MAX_UNSCORED = 0.1


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    difference: Estimate
    significant: bool

    def stated(self) -> str:
        gap = self.difference
        return f"{self.before:.4g} to {self.after:.4g}, {gap.mean:+.3g} [{gap.low:+.3g}, {gap.high:+.3g}]"


@dataclass(frozen=True)
class Tested:
    case: Case
    before: Rollout
    after: Rollout


def evidence(
    store: Store, search: Search, finalist: Parts, test: Sequence[Case]
) -> tuple[Evidence, list[Tested]]:
    target, chat, settings = search.constraints.target, store.settings.chat, search.settings
    verifier = Metered(chat_model(chat, settings.verifier_model or chat.judge_model, store))
    fitness = Fitness(verifier, settings.weights, target)
    tested = _run_both(replace(search.rollouts, grade=fitness, done={}), target.parts, finalist, test)
    costs = {name: change.stated() for name, change in changes(tested).items() if name != "quality"}
    graded_itself = verifier.calls and search.judge.calls and verifier.identity == search.judge.identity
    return Evidence(
        candidate=[each.after.score for each in tested],
        incumbent=[each.before.score for each in tested],
        groups=[each.case.group for each in tested],
        against="the starting text",
        constraints=_constraints(store, target, finalist, tested, len(test)),
        verified=not graded_itself,
        screened_out=search.total(finalist, search.validation)
        == search.total(target.parts, search.validation),
        notes={"optimiser": settings.optimiser} | costs,
    ), tested


def changes(tested: Sequence[Tested]) -> dict[str, Change]:
    groups, found = [each.case.group for each in tested], {}
    for name, measure in {"quality": "score", "tokens": "tokens", "seconds": "seconds"}.items():
        before = [getattr(each.before, measure) for each in tested]
        after = [getattr(each.after, measure) for each in tested]
        gaps = [new - old for old, new in zip(before, after, strict=True)]
        gap = estimate(gaps, groups, bounds=(-1, 1) if name == "quality" else None)
        found[name] = Change(fmean(before), fmean(after), gap, not gap.low <= 0 <= gap.high)
    return found


def _run_both(rollouts: Rollouts, before: Parts, after: Parts, cases: Sequence[Case]) -> list[Tested]:
    """The two take turns to go first, so that neither is timed on a warmer server."""
    rollouts.run([(parts, case) for i, case in enumerate(cases) for parts in (before, after)[:: (-1) ** i]])
    both = map(Tested, cases, rollouts.of(before, cases), rollouts.of(after, cases))
    if tested := [each for each in both if each.before.scored and each.after.scored]:
        return tested
    raise ServiceError("No test example could be scored. Set chat.judge_model to a stronger model.")


def _constraints(
    store: Store, target: Target, finalist: Parts, tested: Sequence[Tested], planned: int
) -> tuple[Constraint, ...]:
    settings, unscored = store.settings.evolve, planned - len(tested)
    found = [
        Constraint("few unscored", unscored <= MAX_UNSCORED * planned or None, f"{unscored} of {planned}")
    ]
    if target.tools(finalist):
        found.append(_no_tool_loses_calls(target, tested))
    if settings.test_command:
        code, output = run_tests(settings.test_command, target.path, target.written(finalist).encode())
        if code:
            log.warning("The test command failed on the finalist:\n%s", output)
        found.append(Constraint("test command", code == 0, f"it exited with {code}"))
    return (*found, *(_benchmark_holds(store, target, finalist, path) for path in settings.benchmarks))


def _no_tool_loses_calls(target: Target, tested: Sequence[Tested]) -> Constraint:
    pairs = [
        Paired(case.model_copy(update={"category": target.category(case)}), new, old)
        for case, new, old in ((each.case, each.after.score, each.before.score) for each in tested)
    ]
    found = no_category_worse(pairs, strict=False)
    return Constraint("no tool loses its calls", found.passed, found.detail)


def _benchmark_holds(store: Store, target: Target, finalist: Parts, path: Path) -> Constraint:
    """A clear drop fails. One past the tolerance that could be chance leaves the verdict open."""
    cases, perform, judge = load_cases(path), through_agent(store, target), rubric_judge(store)

    def passes(parts: Parts) -> list[bool]:
        checks = concurrently(
            lambda c: check(c, perform(parts, c), judge), cases, store.settings.agent.parallel
        )
        return [found.passed for found in checks]

    lead = difference(passes(finalist), passes(target.parts), [case.cluster for case in cases])
    passed = False if lead.high < 0 else lead.mean >= -store.settings.evolve.tolerance or None
    return Constraint(f"benchmark {path.name}", passed, f"{lead.percent(signed=True)} points, n={lead.n}")
