import random

import numpy as np
import pytest
import torch

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels.extraction import extract
from strop.reward.features import FeatureSet
from strop.reward.loading import champion_model, stored_model
from strop.reward.measure.picking import held_out_sets, pick_curve
from strop.reward.measure.probes import not_gamed
from strop.reward.train.corpus import texts_of, training_corpus
from strop.reward.train.loop import new_network, train, validation_loss
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt, train_champion


def trained(store, records, **changes):
    store = store.changed(**QUICK).changed(train=changes)
    save(store, records)
    labels = extract(store)
    training, validation = (labels[labels["split"] == split] for split in ("train", "validation"))
    corpus, hardened = training_corpus(
        store, FeatureSet(store.settings.features), training, texts_of(store, labels)
    )
    start = new_network(corpus, hardened, store.settings.train)
    result = train(start, corpus, hardened, validation, store.settings.train, penalty=0)
    return start, result, validation_loss(result.network, corpus, validation)


def test_every_parameter_moves_and_a_seed_repeats(store):
    (start, first, _), (_, second, _) = (trained(store, toy_records()) for _ in range(2))
    for name, before in start.named_parameters():
        # A shift of every value alike cancels in a pair; only thumbs can move it.
        if name not in ("value_head.bias", "shortcut.bias"):
            assert not torch.equal(before, first.network.get_parameter(name)), name
    assert first.curve == second.curve


def test_training_stops_early_and_keeps_its_best_epoch(store):
    rng = random.Random(0)
    noise = [Record(record.prompt, record.outputs, rng.choice("ab")) for record in toy_records()]
    _, result, final = trained(store, noise, epochs=50, patience=2, min_delta=0)
    losses = [epoch["validation_loss"] for epoch in result.curve]
    assert len(losses) == np.argmin(losses) + 3 < 50
    assert final == pytest.approx(min(losses))


def test_the_original_beats_each_spoiled_copy_even_when_labels_favour_length(store):
    longer = [
        Record(r.prompt, (Output(r.outputs[0].text + " Then put it somewhere dry."), r.outputs[0]), "a")
        for r in toy_records(100, start=300)
    ]
    save(store, longer)
    train_champion(store, features={"preset": "fast"})
    prompt, good = "How do I clean a violin?", "Use a soft cloth on the violin when you clean it."
    edits = [
        good + " There is plenty more one might add. Everybody sees such matters their own way. Cheers!",
        f"{good} {good}",
        "Use a soft cloth on the",
        "",
        "Use a soft cloth on the ladder when you paint it.",
    ]
    scores = champion_model(store).score([(prompt, output) for output in [good, *edits]]).values
    assert (scores[0] > scores[1:]).all()


def test_the_gate_refuses_a_model_that_can_be_gamed(store):
    train_champion(store)
    model, labels = champion_model(store), extract(store)
    held_out = labels[labels["split"] == "test"]
    assert not_gamed(store, model, held_out).passed
    # The second surface feature is the output's length: now any padding pays.
    model.network.shortcut.weight.data[:, :, 1] += 200
    assert not_gamed(store, model, held_out).passed is False


def test_the_same_model_again_is_inconclusive_and_spends_no_error(store):
    train_champion(store)
    attempt = train_attempt(store.changed(**QUICK))
    assert (attempt.verdict.outcome, attempt.verdict.lead.mean) == ("inconclusive", 0)
    assert store.query("select spent from attempts where version = 2") == [{"spent": False}]


def test_agreement_is_learned_where_the_common_answer_is_right(store):
    rng, records = random.Random(0), []
    for number in range(300):
        right, *wrong = rng.sample(range(100, 999), 3)
        totals = {"So": right, "Thus": right, "Hence": wrong[0], "Then": wrong[1]}
        words = rng.sample(list(totals), 4)
        outputs = [
            Output(f"{w} it is {t}.", score=t == right) for w, t in zip(words, totals.values(), strict=True)
        ]
        records.append(Record(Prompt(f"What is sum {number}?"), tuple(outputs), origin="checks"))
    save(store, records)
    model = stored_model(store, train_attempt(store.changed(**QUICK)).version)
    picks = pick_curve(model, held_out_sets(store), store)[4]
    assert (picks["random"].mean, picks["oracle"].mean) == (0.5, 1)
    assert picks["best_of_n"].mean > 0.9


def test_a_new_goal_starts_from_another_goals_champion(store):
    train_champion(store)
    new = store.changed(**QUICK).changed(goal="new", train={"start_from": "default", "learning_rate": 1e-9})
    save(new, toy_records(60, start=500))
    prompt, good, bad = toy_example(999)
    assert stored_model(new, train_attempt(new).version).rank(prompt, [good, bad]).win_probability(0, 1) > 0.9
