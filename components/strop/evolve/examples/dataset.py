"""Examples split three ways, by group, for good."""

from collections.abc import Sequence
from dataclasses import dataclass

from strop.behaviour import Case
from strop.conversations import SHARES, Placement, Prompt, place, prompt_key
from strop.errors import InputError
from strop.store import Store, key

FEWEST = 3
GATE_NEEDS = 80
"""Test groups with which the gate sees a gain of about 15 points."""
SMALL, SMALL_SHARES = 400, (0.4, 0.25)
# A hash could leave one of a tiny set's splits empty, so its groups are dealt out: train, test, validation.
TINY, DEALT = 30, ((1.0, 0.0), (0.0, 0.0), (0.0, 1.0))


@dataclass(frozen=True)
class Dataset:
    """Each case's `group` is its stored group."""

    train: list[Case]
    validation: list[Case]
    test: list[Case]
    set_aside: int

    def examples_needed(self) -> int:
        """How many examples in all would give the gate enough to test on; 0 if it has them."""
        enough = len({case.group for case in self.test}) >= GATE_NEEDS
        return 0 if enough else round(GATE_NEEDS / (1 - sum(SMALL_SHARES)) / 10) * 10


def split(store: Store, cases: Sequence[Case]) -> Dataset:
    cases = sorted(cases, key=lambda case: key(case.id))
    groups = sorted({_group(case) for case in cases})
    if len(groups) < FEWEST:
        raise InputError(
            f"Evolving needs {FEWEST} different examples, and there are {len(groups)}. See --examples."
        )
    usual = SMALL_SHARES if len(groups) < SMALL else SHARES
    shares = {group: DEALT[i % 3] if len(groups) < TINY else usual for i, group in enumerate(groups)}
    placed: dict[str, Placement | None] = {}
    for wanted in dict.fromkeys(shares.values()):
        own = [case for case in cases if shares[_group(case)] == wanted]
        prompts = [Prompt.of(case.prompt, case.group or None) for case in own]
        placed |= dict(zip((case.id for case in own), place(store, prompts, wanted), strict=True))
    found: dict[str, list[Case]] = {"train": [], "validation": [], "test": []}
    for case in cases:
        if placement := placed[case.id]:
            name = "test" if case.held_out else placement.split
            found[name].append(case.model_copy(update={"group": str(placement.group_id)}))
    if empty := [name for name, own in found.items() if not own]:
        raise InputError(
            f"Splits never move, and none of these examples is in the {empty[0]} split. Add more."
        )
    return Dataset(
        found["train"], found["validation"], found["test"], len(cases) - sum(map(len, found.values()))
    )


def _group(case: Case) -> int:
    return key(case.group) if case.group else prompt_key(case.prompt)
