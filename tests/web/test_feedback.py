from concurrent.futures import ThreadPoolExecutor

import pytest

from strop.conversations import logged
from strop.conversations.texts import examples
from strop.labels.extraction import extract


@pytest.fixture(autouse=True)
def numbered_answers(llm):
    llm.script = lambda call: f"Answer {len(llm.calls)}"


def learned(store):
    """What extraction gives: (better, worse) for a pair, a set for a tie, and (output, target) for a thumb."""
    found = []
    for label in extract(store).itertuples():
        assert label.evidence and label.origin == "people"
        texts = [output for _, output in examples(store, filter(None, [label.first, label.second]))]
        pair = set(texts) if label.target == 0.5 else tuple(texts if label.target else texts[::-1])
        found.append(pair if label.second else (texts[0], label.target))
    return sorted(found, key=str)


def test_every_kind_of_feedback_becomes_a_label(server, store):
    server.feedback(server.ask("thumbed"), thumb="up")
    server.feedback(server.ask("rated"), rating=2)
    server.feedback(server.ask("preferred"), better_than=server.ask("preferred")["id"])
    server.feedback(server.ask("corrected"), correction="The right answer")

    assert learned(store) == [
        ("Answer 1", 1),
        ("Answer 2", 0),
        ("Answer 3", "Answer 4"),
        ("The right answer", "Answer 5"),
    ]


def test_a_repeated_or_changed_vote_counts_once_and_the_latest_wins(server, store):
    response = server.ask("Hello")

    for given in [{"thumb": True}, {"thumb": "up"}, {"rating": 5}, {"thumb": "down"}]:
        assert server.feedback(response, **given).status_code == 200

    assert learned(store) == [("Answer 1", 0)]
    assert store.query("select kind, value from ratings") == [{"kind": "thumb", "value": 0}]
    assert store.query("select outcome from feedback") == [{"outcome": 0}]


def test_a_changed_preference_or_correction_replaces_the_earlier_one(server, store):
    first, second, corrected = server.ask("Hello"), server.ask("Hello"), server.ask("Other")

    server.feedback(first, better_than=second["id"])
    server.feedback(second, better_than=first["id"])
    server.feedback(corrected, correction="A draft")
    server.feedback(corrected, correction="Final")
    assert learned(store) == [("Answer 2", "Answer 1"), ("Final", "Answer 3")]

    server.feedback(first, same_as=second["id"])
    assert learned(store)[-1] == {"Answer 1", "Answer 2"}


def test_many_raters_at_once_are_each_counted(server, store):
    response = server.ask("Hello")

    with ThreadPoolExecutor(32) as threads:
        sent = threads.map(lambda i: server.feedback(response, thumb=i < 24, rater=f"user {i}"), range(32))

    assert {reply.status_code for reply in sent} == {200}
    assert learned(store) == [("Answer 1", 0.75)]


def test_a_client_that_cannot_see_the_id_names_the_response_by_its_messages(server, store):
    messages = [{"role": "user", "content": "Hello"}]
    messages.append(server.ollama.chat("scripted", messages).message.model_dump())

    server.http.post("/v1/feedback", json={"messages": messages, "thumb": "up"}).raise_for_status()

    assert learned(store) == [("Answer 1", 1)]


def test_feedback_that_makes_no_sense_is_refused_and_stores_nothing(server, store):
    response, unrelated = server.ask("Hello"), server.ask("Other")

    for given, status, said in [
        ({"response_id": "absent", "thumb": "up"}, 404, "no stored response absent"),
        ({}, 400, "exactly one of thumb"),
        ({"thumb": "up", "rating": 5}, 400, "exactly one of thumb"),
        ({"rating": 6}, 400, "rating"),
        ({"thumbs": "up"}, 400, "thumbs"),
        ({"correction": "Answer 1"}, 400, "the same as the answer"),
        ({"correction": "a \0 b"}, 400, "correction"),
        ({"better_than": unrelated["id"]}, 400, "the same messages"),
        ({"better_than": response["id"]}, 400, "the same text"),
    ]:
        reply = server.feedback(response, **given)
        assert (reply.status_code, said in reply.json()["error"]["message"]) == (status, True), reply.text

    assert learned(store) == store.query("select * from feedback") == []


def test_feedback_by_messages_goes_to_the_response_under_that_system_text(server, llm, store):
    llm.script = lambda call: "Yes."
    asked = {"role": "user", "content": "Is it waterproof?"}
    tent, stove = (
        [{"role": "system", "content": f"About the {thing}."}, asked] for thing in ("tent", "stove")
    )
    wanted, _ = server.ask(messages=tent), server.ask(messages=stove)

    def send(messages):
        body = {"messages": [*messages, {"role": "assistant", "content": "Yes."}], "thumb": "up"}
        return server.http.post("/v1/feedback", json=body)

    assert send(tent).json()["response_id"] == wanted["id"]
    assert "several system texts" in send([asked]).json()["error"]["message"]
    assert [response.id for response in logged(store, feedback="any")] == [wanted["id"]]


def test_a_comment_is_never_filed_under_a_stranger_who_said_the_same(server, llm, store):
    llm.script = lambda call: "Hello!"
    ann, _ = server.ask("hi", user="ann"), server.ask("hi", user="bob")
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello!"}]

    assert server.http.post("/v1/feedback", json={"messages": messages, "comment": "Mine"}).status_code == 400
    reply = server.http.post("/v1/feedback", json={"messages": messages, "comment": "Mine", "user": "ann"})
    assert reply.json() == {"response_id": ann["id"], "stored": "comment"}


def test_a_comment_is_kept_with_its_vote_or_alone(server, store):
    voted, commented = server.ask("One"), server.ask("Two")

    server.feedback(voted, thumb="down", comment="Wrong figure.")
    server.feedback(voted, thumb="down")
    server.feedback(commented, comment="Too long, perhaps.")

    found = [(each.outcome, each.comment) for r in logged(store, feedback="comment") for each in r.feedback]
    assert found == [(None, "Too long, perhaps."), (0, "Wrong figure.")]
    assert learned(store) == [("Answer 1", 0)]


def test_a_programs_score_is_not_counted_as_a_persons(server, store):
    checked, judged, both = server.ask("One"), server.ask("Two"), server.ask("Three")

    server.feedback(checked, score=1)
    server.feedback(judged, score=0.1, origin="judge")
    server.feedback(both, thumb="up")
    server.feedback(both, score=0)

    labels = extract(store)
    assert sorted(zip(labels["origin"], labels["target"], strict=True)) == [
        ("checks", 1),
        ("judge", 0),
        ("people", 1),
    ]
    assert logged(store, feedback="down") == []
    assert server.feedback(both, score=1.5).status_code == 400
