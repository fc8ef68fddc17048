"""Examples split three ways, by group, for good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from strop.behaviour import Case
from strop.conversations import SHARES, Placement, Prompt, place, prompt_key
from strop.errors import InputError
from strop.store import Store, key

Shares = tuple[float, float]
FEWEST = 3
THIN = 0.1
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
    found: dict[str, list[Case]] = {"train": [], "validation": [], "test": []}
    for case, placement in placed(store, cases, lambda case: case.group, lambda case: shares[_group(case)]):
        found[placement.split].append(case.model_copy(update={"group": str(placement.group_id)}))
    if len(found["validation"]) < THIN * len(found["train"]):
        # `strop improve` stores no validation split. Training groups can stand in, since they are no evidence.
        lent = set(sorted({case.group for case in found["train"]})[1::3])
        found["validation"] += [case for case in found["train"] if case.group in lent]
        found["train"] = [case for case in found["train"] if case.group not in lent]
    if empty := [name for name, own in found.items() if not own]:
        raise InputError(
            f"Splits never move, and none of these examples is in the {empty[0]} split. Add more."
        )
    return Dataset(
        found["train"], found["validation"], found["test"], len(cases) - sum(map(len, found.values()))
    )


def placed(
    store: Store, cases: Sequence[Case], group: Callable[[Case], str], shares: Callable[[Case], Shares]
) -> list[tuple[Case, Placement]]:
    """Cases with their stored splits, in order. `shares` are those of train and validation for a new group.

    What a case says of itself comes first. One that is held out never trains: if its group is already on the
    training side, it is left out, as is any case that would join two splits.
    """

    def wish(case: Case) -> Shares:
        train, validation = shares(case)
        return {True: (0.0, 0.0), False: (1 - validation, 1.0), None: (train, validation)}[case.held_out]

    found: dict[int, Placement | None] = {}
    by_priority = sorted(range(len(cases)), key=lambda i: (True, False, None).index(cases[i].held_out))
    for wanted in dict.fromkeys(wish(cases[i]) for i in by_priority):
        own = [i for i in by_priority if wish(cases[i]) == wanted]
        prompts = [Prompt.of(cases[i].chat(), group(cases[i]) or None) for i in own]
        found |= dict(zip(own, place(store, prompts, wanted), strict=True))
    return [
        (case, placement)
        for i, case in enumerate(cases)
        if (placement := found[i]) and (placement.split == "test" or not case.held_out)
    ]


def _group(case: Case) -> int:
    return key(case.group) if case.group else prompt_key(case.text)
