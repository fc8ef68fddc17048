"""GEPA's engine, joined to a search. Its own saved state is a pickle, so none is kept: replay resumes a run."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

from strop.behaviour.cases import Case
from strop.evolve import reflection
from strop.evolve.constraints import Breach
from strop.evolve.search import Search
from strop.evolve.targets import Parts
from strop.progress import progress
from strop.store import key

log = logging.getLogger(__name__)


def optimise(search: Search) -> None:
    with closing(progress(range(search.settings.calls), "Evolving", search.settings.calls)) as bar:
        adapter: Any = _Adapter(search, bar)
        gepa.optimize(
            search.seed,
            list(search.constraints.train),
            list(search.validation),
            adapter,
            reflection_minibatch_size=adapter.minibatch,
            module_selector="all",
            acceptance_criterion=adapter,
            stop_callbacks=adapter.should_stop,
            logger=adapter,
            seed=search.settings.seed,
        )


@dataclass
class _Adapter:
    search: Search
    bar: Any
    shown: int = 0
    proposals: int = 0
    fruitless: int = 0
    proposals_seen: int = 0
    idle: int = 0
    refused: Breach | None = None
    error: Exception | None = None

    @property
    def minibatch(self) -> int:
        return min(self.search.settings.minibatch, len(self.search.constraints.train))

    def evaluate(self, batch: list[Case], candidate: Parts, capture_traces: bool = False) -> EvaluationBatch:
        found = self.search.rollouts.of(candidate, batch)
        while self.shown < self.search.calls:
            self.shown += 1
            next(self.bar, None)
        return EvaluationBatch(
            [r.answer for r in found], [r.score for r in found], list(zip(batch, found, strict=True))
        )

    def make_reflective_dataset(self, candidate: Parts, batch: EvaluationBatch, names: list[str]) -> Any:
        return {"tried": [{"case": case, "rollout": rollout} for case, rollout in batch.trajectories or ()]}

    def propose_new_texts(
        self, candidate: Parts, dataset: Mapping[str, Sequence[Any]], names: list[str]
    ) -> Parts:
        """GEPA spends no rollouts on an empty proposal. It would swallow an error, so that waits for `should_stop`."""
        search, tried = self.search, [(row["case"], row["rollout"]) for row in dataset["tried"]]
        self.proposals, self.fruitless = self.proposals + 1, self.fruitless + 1
        try:
            sample = key(search.settings.seed, self.proposals) % 2**31
            asked = reflection.request(search.constraints, candidate, tried, self.refused, sample)
            proposal = reflection.proposed(candidate, search.reflector.complete(asked))
            self.refused = search.admit(proposal)
        except Exception as error:
            self.error = error
            return {}
        return {} if self.refused or isinstance(proposal, Breach) else proposal

    def should_accept(self, proposal: Any, state: Any) -> bool:
        if sum(proposal.subsample_scores_after) <= sum(proposal.subsample_scores_before):
            self.search.dropped["no gain in training"] += 1
            return False
        finished = self.search.race(proposal.candidate)
        if self.search.leader() == proposal.candidate:
            self.fruitless = 0
        return finished

    def should_stop(self, state: Any) -> bool:
        if self.error:
            raise self.error
        search = self.search
        self.idle = 0 if self.proposals > self.proposals_seen else self.idle + 1
        self.proposals_seen = self.proposals
        # Two passes over the training examples with nothing to reflect on: all of them pass.
        flawless = self.idle * self.minibatch > 2 * len(search.constraints.train)
        affordable = search.affords(2 * self.minibatch + len(search.validation))
        return flawless or not affordable or self.fruitless >= search.settings.patience

    def log(self, message: str) -> None:
        log.debug("%s", message)
