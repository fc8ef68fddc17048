import json
import random
import re

import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels.extraction import extract
from strop.release import assets
from strop.reward.features.reader import Reader
from strop.reward.loading import stored_model
from strop.reward.scorer import RewardScorer
from strop.reward.train import planning
from strop.scoring import Identity, verified
from strop.settings.reward import ReaderSettings
from tests.reward.toy import QUICK, climbed, train_attempt
from tests.scripted_llm import Say
from tests.tiny_models import tiny


def sums(count):
    """Most pairs set a careful answer against a rude one. The rest differ only in a digit being even."""
    rng, records = random.Random(0), []
    for number in range(count):
        good = f"It is {rng.choice('2468')}."
        bad = f"It is {rng.choice('3579')}." if number % 3 == 0 else "WHO CARES"
        records.append(Record(Prompt(f"What is sum {number}?"), (Output(good), Output(bad)), "a"))
    return records


def knowing(call):
    first = re.search(r"<answer A \w+>\n(.*)", call.text)[1]
    return json.dumps({"feedback": "", "winner": "A" if re.search("[2468]", first) else "B"})


def guessing(call):
    """It keeps to its guess in both orders."""
    answers = re.findall(r"<answer [AB] \w+>\n(.*)", call.text)
    best = random.Random(re.search(r"sum \d+", call.text)[0]).choice(sorted(answers))
    return json.dumps({"feedback": "", "winner": "AB"[answers.index(best)]})


@pytest.fixture
def labelled(store):
    save(store, sums(200))
    return store.changed(**QUICK)


def test_a_good_judge_settles_close_calls_only_and_can_no_longer_verify(llm, labelled):
    llm.script = knowing
    model = climbed(labelled, judge=planning.Judge(llm.settings(), llm.model, True)).model
    model = type(model).from_files(model.files(), 1, labelled.settings)
    assert len(llm.calls) <= 2 * 200 * 0.4
    llm.calls.clear()
    assert model.rank("What is sum 900?", ["WHO CARES", "It is 4."]).values.argmax() == 1
    assert not llm.calls
    close = [model.rank(f"What is sum {n}?", ["It is 7.", "It is 4."]) for n in range(900, 905)]
    assert min(scores.win_probability(1, 0) for scores in close) > 0.7
    assert not verified(Identity("judge", "judge any"), [RewardScorer(model).identity])

    llm.script = lambda call: Say("down", status=500)
    assert model.rank("What is sum 999?", ["It is 7.", "It is 4."]).win_probability(1, 0) == pytest.approx(
        0.5, abs=0.1
    )


def test_a_judge_that_guesses_gets_no_weight(llm, labelled):
    llm.script = guessing
    found = climbed(labelled, judge=planning.Judge(llm.settings(), llm.model, True))
    assert not found.model.rungs
    assert found.reasons[0].startswith("Judge: left out, since it gave no clear gain")


def test_the_large_reader_settles_close_calls_and_is_saved_with_the_model(labelled, tmp_path):
    large = Reader(ReaderSettings(model=tiny(tmp_path / "large", "llama"), depths=[0.5]), "float32")
    model = climbed(labelled, large=large).model
    model = type(model).from_files(model.files(), 1, labelled.settings)
    prompt, outputs = "What is sum 900?", ["It is 7.", "It is 4."]
    assert model.rank(prompt, outputs).win_probability(1, 0) > 0.7
    assert model.score([(prompt, output) for output in outputs]).win_probability(1, 0) == pytest.approx(
        0.5, abs=0.1
    )


def test_the_default_climbs_in_every_fold_and_says_what_it_chose(llm, store, tmp_path):
    llm.script, small = knowing, {"model": tiny(tmp_path / "small", "llama")}
    store = store.changed(features={"preset": "auto", "reader": small}, train=QUICK["train"])
    save(store, sums(110))
    labels = extract(store)
    hurried = planning.plan(store.changed(features={"minutes": 1e-6}), labels)
    assert (list(hurried.features.sources), hurried.judge) == (
        ["entailment", "embedding", "grounding", "surface"],
        None,
    )
    assert "Set features.minutes" in hurried.reasons[1]

    attempt = train_attempt(store)
    reasons = assets.version(store, "reward", attempt.version).details["ladder"]
    assert [reason.split(":")[0] for reason in reasons] == [
        "Entailment model",
        "Large reader",
        "Small reader",
        "Judge",
    ]
    assert reasons[2].startswith("Small reader: used")
    assert "reader" in stored_model(store, attempt.version).features.sources
    assert attempt.verdict.notes["metrics"]["accuracy"].mean > 0.85
