import pytest

from strop.evolve.examples.dataset import split
from strop.evolve.guidance.patch import split_cases
from tests.evolve.scripts import case


def cases(held_out):
    names = [first + second for first in "abcdefghij" for second in "klmnopqrs"]
    return [
        case(name, f"Find the {name} file", "x").model_copy(update={"held_out": held_out(n)})
        for n, name in enumerate(names)
    ]


def evolve(store, given):
    found = split(store, given)
    assert found.validation
    return found.train + found.validation, found.test


@pytest.mark.parametrize("order", [(evolve, split_cases), (split_cases, evolve)])
def test_a_held_out_case_never_trains_whichever_command_comes_first(store, order):
    given = cases(lambda n: n % 2 == 0)
    for command in order:
        training, test = command(store, given)
        assert [c.held_out for c in training + test] == [False] * 45 + [True] * 45


@pytest.mark.parametrize("command", [evolve, split_cases])
def test_a_case_that_is_held_out_after_it_trained_neither_trains_nor_tests(store, command):
    command(store, cases(lambda n: n < 30))
    training, test = command(store, cases(lambda n: n < 40))
    assert (len(training), len(test)) == (50, 30)
