"""An agent's guidance as it stands: where it is kept, and how the agent is run with it or with a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from strop.behaviour import (
    Benchmark,
    Case,
    CaseScorer,
    Result,
    Run,
    agent_runner,
    case_scorer,
    is_own_file,
    record_benchmark,
    require_sandbox,
    run_trials,
    sides,
)
from strop.errors import InputError
from strop.evolve.guidance.block import family_of, with_block
from strop.evolve.submission import Start
from strop.evolve.targets.guidance import GuidanceFile, PythonConstant, StoredGuidance
from strop.evolve.targets.reading import read_target
from strop.evolve.targets.target import WHOLE, Target
from strop.release import Comparison, Side, assets, champion_text
from strop.settings import Settings
from strop.settings.agent import Family
from strop.store import Store


@dataclass(frozen=True, kw_only=True)
class Guidance(Start):
    family: Family

    @property
    def text(self) -> str:
        return self.target.parts[WHOLE]

    def side(self, store: Store, text: str | None = None, replay: bool = False) -> Side[Case, Run]:
        """The agent under this text or, without one, under the guidance as it is in place."""
        tried = self.text if text is None else text
        copy, added = {}, tried
        if self.target.section and is_own_file(store.settings.agent, self.target.path):
            # The agent loads the constant itself, so it is shown a copy of the file and told nothing more.
            added = ""
            if text is not None:
                copy[self.target.path] = self.target.written({WHOLE: text}).encode()
        runner = agent_runner(store, replay, copy)

        # A logged request may hold the guidance, with or without its patch. The text then takes its place.
        earlier = [self.text, with_block(self.text, self.family, "").strip()]

        def run(case: Case, sample: int) -> Run:
            logged = case.brings_tools and case.messages
            return runner.run(case.under(tried, earlier) if logged else case, added, sample)

        return run

    def run_cases(
        self, store: Store, cases: Sequence[Case], repeats: int = 1, replay: bool = False
    ) -> list[Result]:
        agent, parallel = self.side(store, replay=replay), store.settings.agent.parallel
        return run_trials(agent, _scorer(store, cases), parallel, repeats)

    def record(self, store: Store, results: Sequence[Result]) -> Benchmark:
        return record_benchmark(store, results, agent_runner(store).identity, self.champion)


def comparison_on(store: Store, cases: Sequence[Case], *versions: Side[Case, Run]) -> Comparison[Case, Run]:
    parallel = store.settings.agent.parallel
    candidate, incumbent = sides(parallel, *versions)
    return Comparison(candidate, incumbent, _scorer(store, cases), concurrency=parallel)


def guidance_name(settings: Settings) -> str:
    return f"guidance.{_family(settings)}"


def current_guidance(store: Store) -> Guidance:
    """With a target, the file is the truth, since the user may have edited it."""
    agent, name = store.settings.agent, guidance_name(store.settings)
    if agent.constant and not agent.target:
        raise InputError("--constant names a string in a Python file. Give that file with --target.")
    target: Target
    if agent.target:
        target = read_target(agent.target, agent.constant, PythonConstant if agent.constant else GuidanceFile)
    else:
        target = StoredGuidance(Path(name), champion_text(store, name) or "")
    return Guidance(name, target, assets.champions(store).get(name), family=_family(store.settings))


def current_agent(store: Store) -> Side[Case, Run]:
    """The agent under its guidance as it stands. A run that was made before is replayed."""
    return current_guidance(store).side(store, replay=True)


def _scorer(store: Store, cases: Sequence[Case]) -> CaseScorer:
    if not all(case.brings_tools for case in cases):
        require_sandbox()
    return case_scorer(store, cases)


def _family(settings: Settings) -> Family:
    return settings.agent.family or family_of(settings.chat.model)
