import pytest

from strop.conversations.formats.transcripts import transcript
from strop.mining import signals
from strop.mining.corrections import corrected_pairs
from tests.mining.chats import BROKEN, FINE, agent, call, user

ASK = user("Please help.")


def found(messages):
    return signals.findings(transcript("t", "file", messages))


@pytest.mark.parametrize(
    ("messages", "signal", "category"),
    [
        (BROKEN, "tool_error", "path_accuracy"),
        (
            [ASK, *call("gh", '{"output": "HTTP 401", "exit_code": 1}'), agent("Hm.")],
            "tool_error",
            "auth_state",
        ),
        ([ASK, *call("run", "Traceback (most recent call last):"), agent("Hm.")], "tool_error", "tool_error"),
        ([ASK, *call("search", "three hits")], "cut_off", "cut_off"),
        ([ASK, agent("The first of") | {"finish_reason": "length"}], "cut_off", "cut_off"),
        (
            [ASK, agent("Blue."), user("I already told you it is red."), agent("Red.")],
            "correction",
            "remembering",
        ),
        ([ASK, agent("Let me run the tests.")], "stopped_short", "act_dont_ask"),
        ([ASK, *call("prices", "120, 95"), agent("The total is $225.")], "unsourced", "mandatory_tool"),
        (
            [ASK, *call("prices", "120, 95"), *call("pay", "ok", parts=[{"sum": 225}]), agent("Paid.")],
            "unsourced_change",
            "mandatory_tool",
        ),
    ],
)
def test_a_strong_signal_is_enough_alone(messages, signal, category):
    first = found(messages)[0]
    assert (first.signal, first.category) == (signal, category)
    assert first.weight >= 0.5


@pytest.mark.parametrize(
    "messages",
    [
        FINE,
        [
            ASK,
            *call("run", '{"output": "Error handling guide", "exit_code": 0, "error": null}'),
            agent("Read."),
        ],
        [ASK, *call("transfer_to_billing", "ok")],
        [
            ASK,
            agent("Anything else?"),
            user("No, that's all. Thanks!"),
            agent("Let me know if you need more."),
        ],
        [ASK, agent("Shall I go on?"), user("No, that's alright."), agent("Goodbye.")],
        [user("That's wrong, says my boss. Is 2 even?"), agent("Yes.")],
        [ASK, *call("add", "215"), *call("read", "215"), agent("The total is $215.")],
    ],
)
def test_a_run_that_went_well_shows_nothing(messages):
    assert found(messages) == []


def test_weak_signals_add_up():
    refused = [ASK, agent("I cannot refund that."), user("Please?")]
    findings = found([*refused, *call("send_refund", "ok", order="AB1234"), agent("Sent.")])
    assert {f.signal for f in findings} == {"invented", "unchecked", "gave_way"}
    assert max(f.weight for f in findings) < 0.5 < signals.suspicion(findings)


def test_a_complaint_that_the_agent_refutes_is_no_failure_and_no_pair():
    messages = [ASK, agent("It is late."), user("That's wrong."), agent("According to the log, it is late.")]
    assert signals.suspicion(found(messages)) < 0.5
    assert list(corrected_pairs(transcript("t", "file", messages))) == []


def test_a_correction_prefers_the_accepted_answer_without_its_apology():
    messages = [user("Capital of Australia?"), agent("Sydney."), user("No, that's wrong.")]
    messages += [agent("You're right, sorry about that. Canberra."), user("Thanks.")]
    (record,) = corrected_pairs(transcript("t", "file", messages))
    assert record.prompt.text == "Capital of Australia?"
    assert ([output.text for output in record.outputs], record.preferred) == (["Canberra.", "Sydney."], "a")
    assert not record.evidence


def test_an_answer_that_is_corrected_again_wins_nothing():
    messages = [ASK, agent("A."), user("Wrong."), agent("B."), user("Wrong again.")]
    assert list(corrected_pairs(transcript("t", "file", messages))) == []


def test_an_error_that_the_users_next_words_clear_up_is_no_failure_alone():
    mistyped = [user("Order 71?"), *call("order", "Error: not found", id=71), agent("There is none.")]
    mended = [user("Sorry, 17."), *call("order", "Leeds", id=17), agent("In Leeds.")]
    assert [finding.weight for finding in found([*mistyped, *mended])] == [0.25]
    assert [finding.weight for finding in found([*mistyped[:-1], *mended[1:]])] == [0.5]
