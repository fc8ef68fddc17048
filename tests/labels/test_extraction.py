import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.conversations.splits import place
from strop.conversations.texts import examples
from strop.labels.extraction import extract
from strop.labels.snapshots import stored_snapshot, take_snapshot
from strop.labels.validation import validate
from strop.reward.measure.metrics import correctness
from tests.reward.toy import toy_records


def rated(**scores):
    return Record(Prompt("p"), tuple(Output(text, score=score) for text, score in scores.items()))


def pairs(store, **changes):
    labels = extract(store.changed(extract=changes))
    first, second = ([text for _, text in examples(store, labels[slot])] for slot in ("first", "second"))
    return {
        a + b if target > 0.5 else b + a for a, b, target in zip(first, second, labels["target"], strict=True)
    }


def test_ratings_become_pairs_by_strategy_margin_and_cap(store):
    save(store, [rated(a=5, b=4, c=4, d=1)])
    assert pairs(store) == {"ab", "ac", "ad", "bd", "cd"}
    assert pairs(store, margin=1) == {"ad", "bd", "cd"}
    assert pairs(store, strategy="best_worst") == {"ad"}
    assert len(pairs(store, per_prompt=2)) == 2


def test_a_wider_gap_and_a_persons_label_weigh_more(store):
    save(store, [rated(a=5, b=4, c=1), Record(Prompt("q"), (Output("x"), Output("y")), "a", origin="judge")])
    assert sorted(extract(store)["weight"]) == [0.5, 0.625, 0.875, 1]


@pytest.mark.parametrize("strategy", ["margin", "best_worst"])
def test_equal_unrated_and_disabled_outputs_make_no_pair(store, strategy):
    outputs = (Output("a", elo=800), Output("b", elo=800), Output("c"), Output("d", elo=900, enabled=False))
    save(store, [Record(Prompt("p"), outputs)])
    assert pairs(store, strategy=strategy) == set()


def test_scores_on_lone_answers_are_placed_on_their_scale(store):
    save(store, [Record(Prompt(f"p{score}"), (Output("o", score=score),)) for score in (1, 2, 5)])
    assert sorted(extract(store)["target"]) == [0, 0.25, 1]


def test_one_mistyped_score_does_not_squash_the_scale(store):
    scores = [1, 5] * 100 + [55]
    save(store, [Record(Prompt(f"p{n}"), (Output("o", score=score),)) for n, score in enumerate(scores)])
    assert set(extract(store)["target"]) == {0, 1}


def test_a_limit_gives_the_same_rows_whatever_the_order_of_import(store):
    save(store, toy_records(50))
    first = extract(store.changed(extract={"limit": 10}))["first"].tolist()
    store.query("delete from prompts")
    save(store, toy_records(50)[::-1])
    assert extract(store.changed(extract={"limit": 10}))["first"].tolist() == first
    assert len(first) == 10


def test_a_constant_scorer_gets_half_when_the_winner_is_always_in_slot_a(store):
    save(store, toy_records(50))
    assert correctness(np.zeros(50), extract(store)).mean() == 0.5


def test_a_judge_and_labels_picked_by_uncertainty_are_no_evidence_beside_others(store):
    outputs = (Output("x"), Output("y"))
    save(
        store,
        [
            Record(Prompt("judged"), outputs, "a", "judge"),
            Record(Prompt("picked"), outputs, "a", evidence=False),
        ],
    )
    assert extract(store).testable()["origin"].tolist() == ["judge"]
    save(store, [Record(Prompt("drawn"), outputs, "a")])
    assert extract(store).testable()["origin"].tolist() == ["people"]


def test_opposite_votes_are_one_label_and_a_counted_conflict(store):
    save(store, [Record(Prompt("p"), (Output("x"), Output("y")), preferred) for preferred in "ab"])
    summary = validate(extract(store), store.settings.validation).summary()
    assert (summary["pairs"], summary["conflicts"]) == (1, 1)


def test_labels_tell_pairs_from_thumbs_even_when_read_from_a_snapshot(store):
    pair = (Output("x"), Output("y"))
    records = [Record(Prompt(vote), pair, vote) for vote in ("b", "tie")]
    records += [Record(Prompt(f"{up}"), (Output(f"thumb {up}", thumb=up),)) for up in (True, False)]
    save(store, records)
    labels = stored_snapshot(store, take_snapshot(store, extract(store)).hash).labels
    assert (len(labels.pairs()), len(labels.thumbs()), labels.is_tie.sum(), len(labels.outputs())) == (
        2,
        2,
        1,
        6,
    )
    assert sorted(examples(store, labels.winner_first()["first"])) == [("True", "thumb True"), ("b", "y")]


def test_a_row_that_would_join_two_splits_is_stored_and_gives_no_label(store):
    prompts = [Prompt(f"question {n}", group=f"g{n}") for n in range(30)]
    by_split = {
        placement.split: prompt for prompt, placement in zip(prompts, place(store, prompts), strict=True)
    }
    both = Prompt(by_split["test"].text, group=by_split["train"].group)
    assert save(store, [Record(both, (Output("An answer", thumb=True),))]).added == 1
    assert extract(store).empty


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 99), st.none() | st.integers(0, 99).map(str)), max_size=8))
def test_a_prompt_or_group_keeps_its_split_in_any_spelling_and_company(store, rows):
    placed = place(store, [Prompt(f"Question {number}", group=group) for number, group in rows])
    for (number, group), placement in zip(rows, placed, strict=True):
        if placement:
            again = [Prompt(f" QUESTION\n {number}"), Prompt(f"question {number}", group=group)]
            assert {found.split for found in place(store, again)} == {placement.split}


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda labels: labels.assign(second=labels["first"]), "its two outputs are the same"),
        (lambda labels: labels.assign(target=np.nan), "it has no target"),
        (lambda labels: labels.assign(group_id=1), "would leak"),
        (lambda labels: labels.assign(split="train"), "too few distinct prompts"),
    ],
)
def test_a_bad_set_is_refused_with_its_reason(store, spoil, problem):
    save(store, toy_records())
    assert problem in validate(spoil(extract(store)), store.settings.validation).problem


def test_a_few_bad_rows_are_set_aside_and_the_snapshot_holds_the_rest(store):
    save(store, [*toy_records(), Record(Prompt("p"), (Output("same"), Output("same")), "a")])
    checked = validate(extract(store), store.settings.validation)
    assert (checked.problem, checked.summary()["set_aside"]) == (None, {"its two outputs are the same": 1})
    snapshot = take_snapshot(store, checked.labels)
    assert len(stored_snapshot(store, snapshot.hash).labels) == 200
    assert (
        take_snapshot(store, checked.labels).hash
        == snapshot.hash
        != take_snapshot(store, checked.labels[1:]).hash
    )
