import numpy as np
import pytest

from benchmarks.gate import promotions, rollbacks
from strop.release import assets, ledger, monitor, registry, tracking
from strop.release.monitor import Observation
from tests.release.versions import promote, propose


@pytest.fixture
def promotion(store):
    promote(store, assets.REWARD, {"weights": b"old"})
    promote(store, assets.REWARD, {"weights": b"new"})
    return monitor.promotions(store)[0]


def losses(groups):
    return [Observation(group, champion=0, predecessor=1) for group in groups]


def test_a_worse_champion_is_rolled_back_and_is_not_proposed_again(store, promotion):
    assert not monitor.look(store, promotion, losses(range(5))).worse
    assert monitor.look(store, promotion, losses(range(12))).rolled_back

    entry = ledger.history(store)[-1]
    assert (entry.event, entry.version, entry.other, entry.actor) == ("rollback", 2, 1, "monitor")
    assert "12 groups" in entry.reason
    alias = tracking.connect(store).get_model_version_by_alias("strop.default.reward", registry.ALIAS)
    assert int(alias.version) == 1
    assert propose(store, assets.REWARD, {"weights": b"new"}).proposal is None


def test_a_group_counts_once_whatever_its_later_labels_say(store, promotion):
    first = monitor.look(store, promotion, [Observation(group, 1, 0) for group in range(30)])
    again = monitor.look(store, promotion, losses(range(30)))

    assert (again.evidence, again.champion.n, again.worse) == (first.evidence, 30, False)


def test_with_roll_back_off_the_champion_stays(store, promotion):
    found = monitor.look(store.changed(monitor={"roll_back": False}), promotion, losses(range(30)))

    assert (found.worse, found.rolled_back) == (True, False)
    assert assets.champions(store) == {"reward": 2}


@pytest.mark.parametrize("kind", [{}, {"clustered": True}])
def test_720_looks_rarely_roll_back_an_equal_champion_and_catch_a_ten_point_drop(kind):
    def share_rolled_back(drop, trials):
        scenario = rollbacks.Scenario("", drop, **kind)
        return np.mean([bool(rollbacks.labels_until_rollback(scenario, seed)[0]) for seed in range(trials)])

    assert share_rolled_back(0, 200) <= 0.05
    assert share_rolled_back(0.1, 20) >= 0.9


def test_thirty_nights_of_equal_candidates_rarely_pass_where_a_plain_test_often_does():
    month = promotions.Scenario("", nights=30, first_size=300, clustered=True)

    assert np.mean([promotions.passing_night(month, seed) is not None for seed in range(200)]) <= 0.05
    assert np.mean([promotions.passes_plain_test(month, seed) for seed in range(20)]) > 0.5
