import numpy as np
import pytest

from benchmarks.gate import promotions, rollbacks
from strop.conversations import Assignment, Conversation, Response, save_conversations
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


def test_a_policy_is_rolled_back_on_feedback_from_the_conversations_drawn_between_the_two(store):
    promote(store, assets.POLICY, {"policy.json": b"{}"})
    (promotion,) = monitor.promotions(store)
    served = []
    for n in range(300):
        arm = "champion" if n % 10 else "predecessor"
        turn = Assignment(str(n), {}, {"policy": {"promotion": promotion.id, "share": 0.1, "arm": arm}})
        said = ({"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hi."})
        served += [Conversation(said, (Response(1, f"{n}-{i}", turn=turn),), str(n)) for i in range(2)]
    save_conversations(store, served, source="served")
    store.query(
        """insert into feedback select id, '', 'rating', (arms #>> '{policy,arm}' = 'predecessor')::int
           from responses"""
    )
    found = monitor.look(store, promotion, monitor.trial_observations(store, promotion))

    assert (found.champion.n, found.predecessor.n, found.rolled_back) == (270, 30, True)
    assert assets.champions(store) == {}


def test_bad_feedback_on_both_arms_is_no_evidence_against_the_champion():
    thumbs_down = [
        Observation(i, None, 0, 0.1) if i % 10 == 0 else Observation(i, 0, None, 0.1) for i in range(3000)
    ]

    assert monitor.evidence_against(thumbs_down).max() < 2


@pytest.mark.parametrize("kind", [{}, {"clustered": True}, {"served": True, "per_hour": 10}])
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
