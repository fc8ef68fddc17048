"""From callers' thumbs to a measured gain, through the real endpoint."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.traffic import INSTRUCTIONS, conversations, play
from strop.conversations import Feedback, logged, record_feedback
from strop.mining import causes
from strop.release import ledger
from strop_flows.evolving import evolution_flow
from tests.evolve.scripts import is_reflection, shown_text
from tests.evolve.shop import BY, CURE, log_traffic, script
from tests.web.conftest import eventually, running

COMMENT = "Wrong figure."


@pytest.fixture(autouse=True)
def no_transcripts(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("STROP_MINING__PATHS", json.dumps([str(tmp_path / "empty")]))


def learns_from_comments(call):
    if is_reflection(call):
        return f"<text>{shown_text(call)} {CURE}</text>" if COMMENT in call.last else "<text></text>"
    return script(call) if call.messages[0]["role"] == "system" else "no verdict"


def send_traffic(server, store, count, seed):
    """Half of the callers vote. The application never changes."""
    responses, before = [], len(logged(store))

    def chat(body):
        responses.append(server.http.post("/v1/chat/completions", json=body).raise_for_status().json())
        return responses[-1]["choices"][0]["message"]

    for conversation in conversations(1, count, count / 2, seed):
        for exchange in play(conversation, chat, passages=2):
            if exchange.feedback:
                server.feedback(responses[-1], **exchange.feedback).raise_for_status()
    eventually(lambda: len(logged(store)) == before + len(responses))
    return responses


def test_a_fault_goes_from_thumbs_down_to_a_cause_a_proposal_a_trial_and_a_gain(
    llm, strop, store, prefect_server, monkeypatch
):
    llm.script = learns_from_comments
    monkeypatch.setenv("STROP_SCORER__BY", BY)
    with running(store) as server:
        send_traffic(server, store, 200, seed=0)
        mined = strop("mine", "--json").json
        assert re.match(
            "The passage does not say|It does not give the figure", mined["clusters"][0]["root_cause"]
        )
        assert {"thumbs_down", "comment", "scorer"} == {s for f in mined["failures"] for s in f["signals"]}

        proposal = evolution_flow()
        assert strop("approve", proposal).code == 0
        assert evolution_flow() is None
        server.wait_for("system", 1)
        llm.calls.clear()
        during = send_traffic(server, store, 400, seed=1)

    arms = Counter(response["strop"]["arms"]["system"] for response in during)
    assert Counter(call.messages[0]["content"].partition("\n")[0] for call in llm.calls) == {
        INSTRUCTIONS: arms["predecessor"],
        f"{INSTRUCTIONS} {CURE}": arms["champion"],
    }
    assert 0.35 < arms["predecessor"] / len(during) < 0.65
    monkeypatch.setenv("STROP_SERVE__TRIAL_DAYS", "0")
    (look,) = strop("monitor", "--json").json["looks"]
    entry = ledger.history(store)[-1]
    assert (look["trial"]["found"]["basis"], entry.event) == ("both", "trial")
    assert look["trial"]["found"]["lead"]["mean"] > 0.15
    assert re.search(r"a lead of \+[\d.]+ \[", entry.reason)
    assert "a lead of" in strop("status").out


def test_comments_that_mean_the_same_share_a_cause_and_praise_is_no_complaint(llm, strop, store):
    log_traffic(store, 10)
    said = [
        "The price was wrong",
        "wrong price!",
        "It quoted an incorrect price",
        "Far too long and rambling",
    ]
    ids = [each.id for each in logged(store)]
    for response, comment in zip(ids, said, strict=False):
        record_feedback(store, Feedback(response_id=response, thumb="down", comment=comment))
    record_feedback(store, Feedback(response_id=ids[4], thumb="up", comment="Lovely"))
    record_feedback(store, Feedback(response_id=ids[5], correction="It is 30 days."))
    llm.script = lambda call: (
        "Verdict: failed\nRoot cause: It ignored the returns policy" if "30 days" in call.last else ""
    )

    mined = strop("mine", "--json").json

    found = mined["clusters"]
    assert sorted(sorted(each["transcripts"]) for each in found) == sorted(
        [sorted(ids[:3]), ids[3:4], ids[5:6]]
    )
    assert "It ignored the returns policy" in [each["root_cause"] for each in found]
    assert strop("forget", "--response", ids[3]).code == 0
    assert said[3] not in Path(mined["report"]).read_text()
    assert said[3] not in str(causes.stored_causes(store))


def test_faults_that_the_scorer_tells_apart_stay_apart(strop, store):
    log_traffic(store, 60)
    Path("mine.py").write_text(
        "def grade(messages, output):\n"
        "    return False, ['It gives no figure.', 'It gives a figure that is wrong.'][len(output) % 2]\n"
    )

    found = strop("mine", "--by", "mine.py:grade", "--json").json["clusters"]

    assert {each["root_cause"] for each in found} == {
        "It gives no figure.",
        "It gives a figure that is wrong.",
    }
