"""Choose the failures and successes that become cases, and keep those on which the agent does the same again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice, zip_longest

from strop.behaviour import Case, Run, case_scorer, parse_case, run_trials
from strop.conversations import Failure
from strop.errors import ServiceError
from strop.mining import agents, signals
from strop.mining.archive import Stored
from strop.mining.clusters import cluster
from strop.mining.excerpts import REGRESSION, Row, failure_case, regression_case
from strop.mining.outcomes import Outcome
from strop.release import Side
from strop.store import Store

TRIES = 2
ROOM = 4_000_000
"""Characters of JSON for the failures, and again for the successes, which keeps their file small enough to load."""
FIRST_SAMPLE = 1000
"""Past any that a comparison draws. Reusing the runs that chose a case would make any change look like a gain."""


@dataclass(frozen=True)
class Drafted:
    failures: int = 0
    regressions: int = 0
    checked: bool = False
    passed: int = 0
    """Failures that were left out because the agent did not fail again."""
    failed: int = 0
    """Successes that were left out because the agent did not succeed again."""
    errors: int = 0
    error: str = ""


def draft(stored: Sequence[Stored], most: int, outcomes: Mapping[str, Outcome] = {}) -> list[Row]:
    """Failures from each cause in turn, and then the conversations that look best."""
    peers = agents.by_agent(stored)
    tools = cache(lambda agent: agents.tools_called(peers[agent]))

    def rows(chosen: Sequence[Stored]) -> Iterator[Row]:
        room = ROOM
        for each in chosen:
            own = tools(agents.agent_of(each.transcript))
            row = failure_case(each, each.failure, own) if each.failure else regression_case(each, own)
            outcome = outcomes.get(each.transcript.name)
            if row:
                if (room := room - len(json.dumps(row))) < 0:
                    return
                yield row | ({"group": f"task {outcome.task}"} if outcome and outcome.task else {})

    failed: dict[Failure, Stored] = {each.failure: each for each in stored if each.failure}
    in_turn = chain(*zip_longest(*(found.failures for found in cluster(list(failed)))))
    failures = list(islice(rows([failed[failure] for failure in in_turn if failure]), most))
    fine = sorted(
        (each for each in stored if not each.failure),
        key=lambda each: (each.transcript.name not in outcomes, signals.suspicion(each.findings), each.id),
    )
    return list({row["id"]: row for row in chain(failures, islice(rows(fine), most))}.values())


def check(store: Store, rows: Sequence[Row], agent: Side[Case, Run]) -> tuple[list[Row], Drafted]:
    """A failure is kept if the agent fails it in one of two runs, and a success if it passes in one."""
    cases = {row["id"]: parse_case(row, row["source"]) for row in rows}
    scorer = case_scorer(store.changed(agent={"validators": True}), list(cases.values()), replay=True)
    waiting, kept = list(cases.values()), set()
    errors: dict[str, str] = {}
    for sample in range(FIRST_SAMPLE, FIRST_SAMPLE + TRIES):
        try:
            results = run_trials(
                agent, replace(scorer, cases=waiting), store.settings.agent.parallel, first=sample
            )
        except ServiceError as error:
            errors |= {case.id: str(error) for case in waiting}
            break
        errors |= {each.case.id: each.detail for each in results if each.outcome == "error"}
        kept |= {each.case.id for each in results if each.outcome == _wanted(each.case)}
        waiting = [case for case in waiting if case.id not in kept and case.id not in errors]
    left = [_wanted(case) for case in waiting if case.id not in errors]
    rows = [row for row in rows if row["id"] in kept]
    found = replace(counted(rows), checked=True, passed=left.count("failed"), failed=left.count("passed"))
    return rows, replace(found, errors=len(errors), error=next(iter(errors.values()), ""))


def counted(rows: Sequence[Row]) -> Drafted:
    regressions = sum(row["category"] == REGRESSION for row in rows)
    return Drafted(len(rows) - regressions, regressions)


def _wanted(case: Case) -> str:
    return "passed" if case.category == REGRESSION else "failed"
