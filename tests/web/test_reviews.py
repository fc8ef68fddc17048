import random
from collections import Counter

import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import InputError
from strop.labels import ballots
from strop.labels.extraction import extract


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
    assert review_all(store, "someone else") == []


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


def test_a_split_vote_is_put_to_a_third_person_only(store):
    for rater, preferred in {"one": "a", "two": "b"}.items():
        save(store, [Record(r.prompt, r.outputs, preferred, rater=rater) for r in unlabelled(10)])
    training = store.query("select count(*) from prompts where split = 'train'")[0]["count"]

    assert [len(review_all(store, rater)) for rater in ("one", "three", "four")] == [0, training, 0]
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


def test_a_repeated_or_changed_vote_counts_once_and_undo_takes_it_back(store):
    save(store, unlabelled(3))
    review = ballots.next_review(store, "me", random.Random(0))

    for choice in ("a", "a", "tie"):
        ballots.vote(store, "me", review.id, choice)
    assert store.query("select preferred from pairs") == [{"preferred": "tie"}]

    ballots.next_review(store, "me", random.Random(0))
    ballots.vote(store, "me", review.id, None)
    assert store.query("select preferred from pairs") == []
    assert ballots.next_review(store, "me", random.Random(0)) == review
