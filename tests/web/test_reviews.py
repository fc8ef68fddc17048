import random
from collections import Counter

import pytest

from strop.conversations import Conversation, logged, save_conversations
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import InputError
from strop.labels import ballots
from strop.labels.extraction import extract
from strop.labels.offers import offer


def unlabelled(count, name="Question", **first):
    outputs = (Output("first", **first), Output("second"))
    return [Record(Prompt(f"{name} {i}"), outputs, source="feedback") for i in range(count)]


def review_all(store, rater="me", limit=1000):
    """Vote for the answer called first until the queue is empty."""
    chance, seen = random.Random(0), []
    while len(seen) < limit and (review := ballots.next_review(store, rater, chance)):
        ballots.vote(store, rater, review.id, "a" if review.a == "first" else "b")
        seen.append(review)
    return seen


def test_every_pair_comes_once_on_a_random_side_and_the_vote_follows_the_answer(store):
    save(store, unlabelled(40))

    seen = review_all(store)

    assert len({review.messages[0]["content"] for review in seen}) == len(seen) == 40
    assert 12 <= Counter(review.a for review in seen)["first"] <= 28
    winners = """select distinct text from pairs
                 join outputs o on o.id = case preferred when 'a' then output_a else output_b end"""
    assert store.query(winners) == [{"text": "first"}]
    assert extract(store)["evidence"].all()
    assert [len(review_all(store, rater)) for rater in ("a second", "a third")] == [40, 0]


def test_flagged_pairs_come_first_mixed_with_random_ones_and_only_train(store):
    save(store, unlabelled(200) + unlabelled(40, "Voted down", thumb=False))

    review_all(store, limit=30)

    asked = store.query(
        """select reason, pairs.evidence, split, p.text from ballots b join outputs o on o.id = b.output_a
           join pairs on o.id in (pairs.output_a, pairs.output_b) join prompts p on p.id = prompt_id"""
    )
    flagged = [row for row in asked if row["reason"] == "flagged"]
    assert 15 <= len(flagged) <= 25
    assert {(row["evidence"], row["split"], row["text"][:10]) for row in flagged} == {
        (False, "train", "Voted down")
    }
    assert all(row["evidence"] for row in asked if row["reason"] == "random")


def test_a_split_vote_is_put_to_other_people(store):
    for rater, preferred in {"one": "a", "two": "b"}.items():
        save(store, [Record(r.prompt, r.outputs, preferred, rater=rater) for r in unlabelled(10)])
    training = store.query("select count(*) from prompts where split = 'train'")[0]["count"]

    assert [len(review_all(store, rater)) for rater in ("one", "three", "four")] == [0, training, training]
    assert training > 0


def test_a_reload_keeps_the_pair_and_two_people_get_different_ones(store):
    save(store, unlabelled(2))

    mine, again, theirs = (
        ballots.next_review(store, rater, random.Random()) for rater in ("me", "me", "you")
    )

    assert mine == again
    assert mine.messages != theirs.messages
    with pytest.raises(InputError, match="someone else"):
        ballots.vote(store, "you", mine.id, "a")


def test_a_vote_stands_until_it_is_undone_and_the_next_only_trains(store):
    save(store, unlabelled(3))
    review = ballots.next_review(store, "me", random.Random(0))

    assert [ballots.vote(store, "me", review.id, choice) for choice in ("tie", "tie", "a")] == ["tie"] * 3
    assert store.query("select preferred, evidence from pairs") == [{"preferred": "tie", "evidence": True}]

    ballots.next_review(store, "me", random.Random(0))
    ballots.undo(store, "me", review.id)
    assert store.query("select preferred from pairs") == []
    assert ballots.next_review(store, "me", random.Random(0)) == review
    ballots.vote(store, "me", review.id, "tie")
    assert store.query("select evidence from pairs") == [{"evidence": False}]


def test_some_pairs_go_to_a_second_person_while_new_ones_remain(store):
    save(store, unlabelled(150))

    first, second = (
        {review.messages[0]["content"] for review in review_all(store, rater, 50)} for rater in ("me", "you")
    )

    assert 3 <= len(first & second) <= 15


def test_a_comparisons_pairs_come_before_all_others_and_get_one_vote(store):
    save(store, unlabelled(20, "Voted down", thumb=False))
    offer(store, [(Prompt(f"Offered {i}"), Output("first"), Output("second")) for i in range(4)])

    mine, yours = review_all(store, limit=4), review_all(store, "you")

    assert sorted(review.messages[0]["content"] for review in mine) == [f"Offered {i}" for i in range(4)]
    assert {review.messages[0]["content"][:10] for review in yours} == {"Voted down"}


def test_each_question_comes_once_before_a_greeting_comes_again_and_a_rating_is_feedback(store):
    asked = ["hi"] * 20 + [f"How heavy is tent {i}?" for i in range(4)]
    said = [({"role": "user", "content": text}, {"role": "assistant", "content": "So."}) for text in asked]
    save_conversations(store, [Conversation(messages, user=str(i)) for i, messages in enumerate(said)])

    seen, chance = [], random.Random(0)
    while review := ballots.next_review(store, "me", chance):
        ballots.vote(store, "me", review.id, "bad", "Too short")
        seen.append(review)

    assert ({review.messages[0]["content"] for review in seen[:5]}, len(seen)) == (set(asked), 24)
    ballots.undo(store, "me", seen[0].id)
    with pytest.raises(InputError, match="no vote on one answer"):
        ballots.vote(store, "me", seen[0].id, "tie")
    opinions = [(o.rater, o.outcome, o.comment, o.review) for r in logged(store) for o in r.feedback]
    assert opinions == [("me", 0, "Too short", "drawn")] * 23
    assert store.query("select count(*) from ratings where evidence") == [{"count": 23}]
