import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from strop.errors import InputError, ServiceError
from strop.release import assets, decisions, gate, ledger, tracking
from strop.release.assets import POLICY, Asset
from strop.release.verdict import Evidence
from tests.release.versions import CLEAR_GAIN, promote, propose

STROP = [sys.executable, "-m", "strop_flows.cli"]


def alias(store):
    found = tracking.connect(store).get_registered_model("strop.default.policy").aliases.get("champion")
    return found and int(found)


def test_rollback_walks_back_through_champions_to_none_and_the_alias_follows(store, strop):
    for content in (b"one", b"two"):
        assert strop("approve", propose(store, POLICY, {"f": content}).proposal).code == 0
    seen = []
    for _ in range(3):
        seen.append((strop("status", "--json").json["champions"], alias(store)))
        last = strop("rollback", "policy")
    assert seen == [({"policy": 2}, 2), ({"policy": 1}, 1), ({}, None)]
    assert (last.code, last.err) == (2, "strop: policy has no champion to roll back.\n")
    events = [entry["event"] for entry in strop("history", "--json").json["ledger"]]
    assert events == ["proposal", "approval", "promotion"] * 2 + ["rollback"] * 2


def test_approvals_from_many_places_at_once_promote_once(store):
    proposal = propose(store, POLICY, {"f": b"one"}).proposal
    with ThreadPoolExecutor(6) as pool:
        errors = [f.exception() for f in [pool.submit(ledger.approve, store, proposal) for _ in range(6)]]
    assert sorted(str(error) for error in errors) == ["None"] + ["Proposal 1 was already approved."] * 5
    assert [entry.event for entry in ledger.history(store)].count("promotion") == 1


def test_an_approval_is_refused_once_the_champion_has_changed(store):
    first, second = (propose(store, POLICY, {"f": content}).proposal for content in (b"one", b"two"))
    subprocess.run([*STROP, "approve", str(second)], check=True)
    with pytest.raises(InputError, match="stale"):
        decisions.approve(store, first)
    assert assets.champions(store) == {"policy": 2}


def test_a_rejected_proposal_cannot_be_approved(store, strop):
    proposal = propose(store, POLICY, {"f": b"one"}).proposal
    assert strop("reject", proposal, "--reason", "too slow", "--json").json["reason"] == "too slow"
    assert "already rejected" in strop("approve", proposal).err


@pytest.mark.parametrize(
    ("killed_in", "champions"), [("ledger.record", {}), ("decisions.FOLLOWERS[0]", {"policy": 1})]
)
def test_a_kill_during_promotion_leaves_all_or_nothing(store, strop, killed_in, champions):
    proposal = propose(store, POLICY, {"f": b"one"}).proposal
    script = f"""
import os
from strop.release import decisions
from strop.release import ledger
from strop.settings import load_settings
from strop.store import open_store
decisions.FOLLOWERS = list(decisions.FOLLOWERS)
{killed_in} = lambda *_: os.kill(os.getpid(), 9)
decisions.approve(open_store(load_settings()), {proposal})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert strop("status", "--json").json["champions"] == champions
    assert alias(store) == champions.get("policy")


def test_a_rolled_back_version_is_not_proposed_again(store):
    promote(store, POLICY, {"f": b"one"})
    ledger.rollback(store, "policy")
    again = propose(store, POLICY, {"f": b"one"})
    assert (again.proposal, again.verdict.outcome) == (None, "worse")


def test_automatic_approval_promotes_only_verified_gains(store):
    store = store.changed(gate={"approval": "automatic"})
    unverified = Evidence([1] * 60, [0] * 60, range(60), verified=False)
    assert not propose(store, POLICY, {"f": b"one"}, evidence=unverified).promoted
    assert propose(store, POLICY, {"f": b"two"}).promoted
    assert assets.champions(store) == {"policy": 2}


def test_each_attempt_against_one_champion_gets_less_error_and_waits_for_growth(store):
    level = Evidence([0, 1] * 20, [1, 0] * 20, range(40))
    alphas = [propose(store, POLICY, {"f": bytes([n])}, evidence=level).verdict.alpha for n in range(2)]
    assert alphas == pytest.approx([0.025, 0.05 / 6])
    assert (gate.due(store, "policy", 49), gate.due(store, "policy", 50)) == (False, True)
    promote(store, POLICY, {"f": b"good"})
    assert gate.next_alpha(store, "policy") == 0.025


@pytest.mark.parametrize("evidence", [CLEAR_GAIN, Evidence([0, 1] * 20, [1, 0] * 20, range(40))])
def test_the_same_files_on_the_same_evidence_are_one_attempt_even_at_the_same_moment(store, evidence):
    versions = [assets.add_version(store, POLICY, {"f": b"one"}, {}, "run", "1") for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        attempts = list(pool.map(lambda version: gate.submit(store, version, None, evidence), versions))
    assert len({(a.version, a.proposal, a.verdict.alpha) for a in attempts}) == 1
    assert sorted(a.repeated for a in attempts) == [False, True, True]
    assert gate.next_alpha(store, "policy") == pytest.approx(0.05 / 6)


def test_the_same_files_on_new_evidence_spend_again_and_never_have_twin_proposals(store):
    def tried(count, verified):
        evidence = Evidence([1] * count, [0] * count, range(count), verified=verified)
        attempt = propose(store, POLICY, {"f": b"one"}, evidence=evidence)
        return attempt.proposal, round(attempt.verdict.alpha, 4)

    assert [tried(5, False), tried(50, False), tried(60, False)] == [(None, 0.025), (1, 0.0083), (1, 0.0083)]
    assert tried(60, True) == (2, 0.0042)
    assert [proposal.id for proposal in ledger.pending(store)] == [2]
    ledger.reject(store, 2)
    assert tried(60, True) == (3, 0.0042)


def test_an_altered_file_is_refused(store):
    promote(store, POLICY, {"f": b"one"})
    store.query("update files set content = 'other'")
    with pytest.raises(ServiceError, match="altered"):
        assets.read_files(store, assets.champion(store, "policy"))


def test_the_ledger_is_append_only(store):
    promote(store, POLICY, {"f": b"one"})
    with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
        store.query("delete from ledger")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.uuids(),
    st.lists(st.sampled_from(["propose", "propose", "approve", "reject", "rollback"]), max_size=12),
)
def test_replaying_the_ledger_always_gives_the_champion(store, name, steps):
    asset, proposals = Asset(name.hex, "text"), [0]
    for number, step in enumerate(steps):
        try:
            if step == "propose":
                version = assets.add_version(store, asset, {"f": bytes([number])}, {}, "run", "1")
                champion = assets.champions(store).get(asset.name)
                proposals.append(gate.submit(store, version, champion, CLEAR_GAIN).proposal or 0)
            elif step == "rollback":
                ledger.rollback(store, asset.name)
            else:
                getattr(ledger, step)(store, proposals[-1 - number % min(2, len(proposals))])
        except InputError:
            pass
    stack = [None]
    for entry in ledger.history(store):
        if entry.asset == asset.name and entry.event == "promotion":
            assert entry.other == stack[-1]
            stack.append(entry.version)
        elif entry.asset == asset.name and entry.event == "rollback":
            assert (entry.version, entry.other) == (stack.pop(), stack[-1])
    assert assets.champions(store).get(asset.name) == stack[-1]
