"""One champion, and a new candidate each night on a growing test set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.gate import worlds
from strop.release import assets, gate, ledger
from strop.release.verdict import Evidence, allowance, judge
from strop.settings.gate import GateSettings
from strop.store import Store

RULES = GateSettings()
VALIDATION_PER_TEST = 15 / 20


@dataclass(frozen=True)
class Scenario:
    name: str
    gain: float = 0
    nights: int = 1
    first_size: int = 1000
    clustered: bool = False
    scheduled: bool = True
    """Whether an attempt waits for the test set to grow."""
    screened: bool = True
    """Whether a candidate with no lead on validation pairs is screened out."""

    def evidence(self, seed: int) -> Iterator[Evidence]:
        """Each night's candidate is independent of the last, which gives luck the most chances."""
        rng = np.random.default_rng(seed)
        sizes = (self.first_size * 1.05 ** np.arange(self.nights)).astype(int)
        test = worlds.pairs(rng, sizes[-1], self.clustered)
        validation = worlds.pairs(rng, int(sizes[-1] * VALIDATION_PER_TEST), self.clustered)
        for size in sizes:
            lead = (validation.rival(rng, self.gain) - validation.champion)[: int(size * VALIDATION_PER_TEST)]
            yield Evidence(
                candidate=test.rival(rng, self.gain)[:size],
                incumbent=test.champion[:size],
                groups=test.groups[:size],
                screened_out=self.screened and bool(lead.mean() <= 0),
            )


def passing_night(scenario: Scenario, seed: int) -> int | None:
    """The gate's own `judge` and `allowance`, with the list of attempts in memory."""
    spent: list[int] = []
    for night, evidence in enumerate(scenario.evidence(seed)):
        size = np.size(evidence.groups)
        if evidence.screened_out or (
            scenario.scheduled and size < max(spent, default=0) * (1 + RULES.growth)
        ):
            continue
        spent.append(size)
        if judge(evidence, allowance(RULES.error_budget, len(spent))).outcome == "better":
            return night
    return None


def passing_night_in_store(store: Store, scenario: Scenario, seed: int) -> int | None:
    """The same trial through `gate.due` and `gate.submit` on Postgres."""
    store = store.changed(goal=f"{scenario.name} {seed}")
    version = assets.add_version(store, assets.REWARD, {"weights": b"0"}, {}, "", "1")
    for night, evidence in enumerate(scenario.evidence(seed)):
        if not scenario.scheduled or gate.due(store, "reward", np.size(evidence.groups)):
            gate.submit(store, version, None, evidence)
            if ledger.pending(store):
                return night
    return None


def passes_plain_test(scenario: Scenario, seed: int) -> bool:
    """The baseline: a one-sided z-test at 5% every night, which takes each pair as independent."""
    leads = (np.subtract(e.candidate, e.incumbent) for e in scenario.evidence(seed))
    return any(lead.mean() > 1.645 * lead.std() / np.sqrt(lead.size) for lead in leads)
