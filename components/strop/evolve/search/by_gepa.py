"""GEPA's engine, joined to a search. Its own saved state is a pickle, so none is kept: replay resumes a run.

Stock GEPA spends most of its calls validating every promising candidate in full. Here a candidate meets only a
short screen, the search builds on the latest one that holds its own there, and the best are validated at the end.
"""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

from strop.behaviour import Case
from strop.evolve.search.constraints import Breach
from strop.evolve.search.race import Search
from strop.evolve.search.reflection import reflect
from strop.evolve.targets.target import Parts
from strop.progress import progress

log = logging.getLogger(__name__)

LEEWAY = 1
"""How many examples' worth a parent may trail the best on the screen, which is too short to rank by."""


def optimise(search: Search) -> None:
    search.rollouts.of(search.seed, search.validation)
    bar: Any = progress(range(search.settings.calls), "Evolving", search.settings.calls)
    with closing(bar):
        adapter: Any = _Adapter(search, bar)
        pool = gepa.optimize(
            search.seed,
            list(search.constraints.train),
            list(search.screen),
            adapter,
            candidate_selection_strategy=adapter,
            batch_sampler=adapter,
            module_selector="all",
            acceptance_criterion=adapter,
            stop_callbacks=adapter.should_stop,
            logger=adapter,
            seed=search.settings.seed,
        ).candidates
    # The first one's calls were set aside, and it runs even when time or tokens have run out.
    for place, parts in enumerate(_ranked(search, pool[1:])):
        if not place or search.affords(len(search.validation) - len(search.screen)):
            search.race(parts, search.leader(), search.validation)


def _ranked(search: Search, pool: Sequence[Parts]) -> list[Parts]:
    """By the screen, and the latest first among equals."""
    return sorted(pool, key=lambda parts: search.total(parts, search.screen) or 0)[::-1]


class _Adapter:
    """Each method is one of GEPA's hooks."""

    def __init__(self, search: Search, bar: Iterator[int]) -> None:
        self.search, self.bar = search, bar
        self.random = random.Random(search.settings.seed)
        self.drawn: Counter[int] = Counter()
        self.shown = self.proposals = self.fruitless = self.idle = 0
        self.refused: Breach | None = None
        self.error: Exception | None = None

    def select_candidate_idx(self, state: Any) -> int:
        totals = [self.search.total(parts, self.search.screen) or 0 for parts in state.program_candidates]
        return max(i for i, total in enumerate(totals) if total >= max(totals) - LEEWAY)

    def next_minibatch_ids(self, loader: Any, state: Any) -> list[int]:
        """The least drawn examples. All but one are those that failed when last tried, where there are any."""
        search, train = self.search, self.search.constraints.train

        def failed(index: int) -> bool:
            tries = (
                search.rollouts.known(parts, train[index]) for parts in reversed(state.program_candidates)
            )
            return next((each.score < 1 for each in tries if each and each.score is not None), False)

        order = sorted(self.random.sample(range(len(train)), len(train)), key=self.drawn.__getitem__)
        failing = list(filter(failed, order))[: search.minibatch - 1]
        batch = list(dict.fromkeys(failing + order))[: search.minibatch]
        self.drawn.update(batch)
        return batch

    def evaluate(self, batch: list[Case], candidate: Parts, capture_traces: bool = False) -> EvaluationBatch:
        found = self.search.rollouts.of(candidate, batch)
        while self.shown < self.search.calls:
            self.shown += 1
            next(self.bar, None)
        tried = [(case, each) for case, each in zip(batch, found, strict=True) if each.score is not None]
        # The hooks here decide from the search's own record. These only tell GEPA if there is anything to mend.
        scores = [1.0 if each.score is None else each.score for each in found]
        return EvaluationBatch([each.answer for each in found], scores, tried)

    def make_reflective_dataset(self, candidate: Parts, batch: EvaluationBatch, names: list[str]) -> Any:
        return {"tried": [{"case": case, "rollout": rollout} for case, rollout in batch.trajectories or ()]}

    def propose_new_texts(
        self, candidate: Parts, dataset: Mapping[str, Sequence[Any]], names: list[str]
    ) -> Parts:
        """An empty proposal costs no rollouts. GEPA would swallow an error, so one waits for `should_stop`."""
        search, tried = self.search, [(row["case"], row["rollout"]) for row in dataset["tried"]]
        self.proposals, self.fruitless, self.idle = self.proposals + 1, self.fruitless + 1, 0
        try:
            proposal = reflect(
                search.reflector, search.constraints, candidate, tried, self.refused, self.proposals
            )
            self.refused = search.admit(proposal)
        except Exception as error:
            self.error = error
            return {}
        return {} if self.refused or isinstance(proposal, Breach) else proposal

    def should_accept(self, proposal: Any, state: Any) -> bool:
        search = self.search
        parent = state.program_candidates[proposal.parent_program_ids[0]]
        batch = [search.constraints.train[index] for index in proposal.subsample_indices]
        if round(sum(search.rollouts.gaps(proposal.candidate, parent, batch)), 9) <= 0:
            search.dropped["no gain in training"] += 1
            return False
        finished = search.race(
            proposal.candidate, _ranked(search, state.program_candidates)[0], search.screen
        )
        self.fruitless *= not finished
        return finished

    def should_stop(self, state: Any) -> bool:
        if self.error:
            raise self.error
        search, self.idle = self.search, self.idle + 1
        # Two passes over the training examples with nothing to reflect on: all of them pass.
        flawless = (self.idle - 1) * search.minibatch >= 2 * len(search.constraints.train)
        affordable = search.affords(2 * search.minibatch + len(search.validation))
        return flawless or not affordable or self.fruitless >= search.settings.patience

    def log(self, message: str) -> None:
        log.debug("%s", message)
