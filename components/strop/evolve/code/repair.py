"""Repair a Python tool against the user's tests and failing calls, and commit the result to a branch."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from strop.behaviour import Case, CaseScorer, Run, require_sandbox
from strop.errors import InputError
from strop.evolve.code.calls import read_calls, tests_case, tried
from strop.evolve.code.project import project_of
from strop.evolve.evidence import changes, evidence
from strop.evolve.evolution import Evolution, optimise
from strop.evolve.examples.dataset import TINY, Dataset, split
from strop.evolve.search.constraints import Breach, Constraints
from strop.evolve.search.race import Search
from strop.evolve.search.rollouts import Metered, Rollouts
from strop.evolve.submission import diff, starting_point, submit_text
from strop.evolve.targets.python import Code
from strop.evolve.targets.target import Parts
from strop.llm import chat_model
from strop.release import Constraint, Evidence, Pair, assets, gate, git, texts
from strop.store import Store

log = logging.getLogger(__name__)
NOT_FOUND = (126, 127)


@dataclass(frozen=True)
class Tested(Constraints):
    """For tests that pass at the start. Those that fail are an example to learn from instead."""

    failure: Callable[[Parts], str] = lambda parts: ""

    def breach(self, parts: Parts) -> Breach | None:
        if found := super().breach(parts):
            return found
        return Breach("tests", f"the tests failed: {said}") if (said := self.failure(parts)) else None


def repair(
    store: Store, path: Path | None, function: str | None = None, examples: Path | None = None
) -> Evolution:
    if not path or path.suffix.lower() != ".py":
        raise InputError("--code repairs a Python file. Name one, such as tools.py.")
    if store.settings.evolve.benchmarks or not store.settings.agent.validators:
        log.warning("Code is graded only by its tests and examples, so --by and --benchmarks have no part.")
    store = store.changed(evolve={"similarity": 0, "benchmarks": ()}, agent={"validators": True})
    start = starting_point(store, path, function, Code)
    target, settings = start.target, store.settings
    assert isinstance(target, Code)
    _check_before_spending(store, target)
    calls = read_calls(examples, target) if examples else []
    tests = tests_case(settings.evolve.test_command or "")
    held_out = len({case.cluster if case.group else case.id for case in calls}) >= TINY
    dataset = split(store, calls) if held_out else Dataset(calls, calls, calls, 0)
    with project_of(target.path, settings.agent) as project:

        def perform(parts: Parts, case: Case) -> Run:
            return tried(project, target.written(parts), case)

        def failure(parts: Parts) -> str:
            done = perform(parts, tests).test
            assert done
            if done.exit_code in NOT_FOUND and parts == target.parts:
                raise InputError(
                    f"The test command cannot start in the sandbox: {done.output} See agent.visible."
                )
            return done.output or "no output" if done.failed else ""

        failing = [tests] if failure(target.parts) else []
        if not (failing or calls):
            raise InputError(
                "The tests pass, so nothing shows a bug. Add a failing test, or give --examples."
            )
        train, test = failing + dataset.train, dataset.test if held_out else failing + calls
        constraints = Tested(target, settings, train, test, (lambda parts: "") if failing else failure)
        reflector = Metered(chat_model(settings.chat, settings.evolve.reflection_model, store))
        scorer = CaseScorer([tests], reflector)
        rollouts = Rollouts(perform, scorer, settings.agent.parallel)
        search = Search(constraints, failing + dataset.validation, rollouts, reflector, Metered(reflector))
        optimise(search)
        finalist = search.leader()
        result = Evolution(
            asset=target.name,
            optimiser=settings.evolve.optimiser,
            examples={
                "train": len(train),
                "validation": len(search.validation),
                "test": len(test) * held_out,
            },
            examples_needed=0,
            spent={"calls": search.calls, "reflections": reflector.calls, "tokens": search.tokens},
            dropped=dict(search.dropped),
            scorer="your tests and examples",
            unscored=dict(Counter(rollouts.unscored())),
        )
        if finalist == target.parts:
            return result
        found, pairs = evidence(store, search, scorer.graders, finalist, test)
    found = _for_code(found, pairs, held_out)
    attempt = submit_text(store, start, finalist, found, [], "evolve", result.examples | result.spent)
    quality = {"quality": changes(pairs)["quality"]}
    result = replace(result, diff=diff(target, finalist), comparison=quality, attempt=attempt)
    return replace(result, branch=_committed(store, start.name, attempt))


def _check_before_spending(store: Store, target: Code) -> None:
    target.check_settings(store.settings.evolve)
    if not store.settings.evolve.test_command:
        raise InputError("Code is changed only under your tests. Give --test-command, such as `pytest -q`.")
    if not git.repository(target.path):
        raise InputError(f"A repair arrives as a commit on a branch, so commit {target.path} to git first.")
    require_sandbox()


def _for_code(found: Evidence, pairs: Sequence[Pair[Case, Run]], held_out: bool) -> Evidence:
    """Code answers alike each time, so one example that it breaks is no chance."""
    broken = sum(pair.scores[0] < pair.scores[1] for pair in pairs)
    mended = sum(pair.scores[0] > pair.scores[1] for pair in pairs)
    more = [Constraint("nothing broken", not broken, f"{mended} mended and {broken} broken, of {len(pairs)}")]
    if not held_out:
        more.append(Constraint("held-out examples", None, f"under {TINY} calls, the search saw them all"))
    notes = {name: value for name, value in found.notes.items() if name not in ("tokens", "seconds")}
    return replace(found, constraints=(*found.constraints, *more), verified=held_out, notes=notes)


def _committed(store: Store, name: str, attempt: gate.Attempt) -> str | None:
    """A branch changes nothing until it is merged, so any repair that fails no check gets one."""
    version = assets.version(store, name, attempt.version)
    branch, edit = git.branch_of(version), texts.version_edit(store, version)
    if attempt.verdict.outcome == "worse" or not (branch and edit):
        return None
    git.commit(branch, edit, attempt.verdict)
    return branch.name
