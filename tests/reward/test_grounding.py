import random
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks.traffic.shop import ASIDES, INSTRUCTIONS, PRODUCTS, TOPICS, Fact, passage, system_prompt
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.forgetting import forget
from strop.reward.features import FeatureSet
from strop.reward.features.cache import missing
from strop.reward.features.grounding import least_supported
from strop.reward.train import spoiling
from strop.reward.train.corpus import copies_of
from strop.settings.reward import FeatureSettings
from tests.reward.toy import QUICK, climbed, toy_example

LIBRARY = (
    "System: Answer from these notes.\n\nThe library is shut on Mondays. On other days it opens at 10.\n\n"
    "Members may borrow 8 books at once, and keep them for 21 days.\n\nUser: How many books can I take out?"
)


def asked(number):
    """A request with 18 passages, and the fact that it asks for."""
    rng = random.Random(number)
    fact = Fact(PRODUCTS[number], rng.choice(list(TOPICS)))
    system = system_prompt(INSTRUCTIONS, datetime(2026, 3, 2, tzinfo=UTC), fact.product, rng, 18)
    return Prompt.of(
        [{"role": "system", "content": system}, {"role": "user", "content": fact.questions()[0]}]
    ), fact


def test_the_least_supported_sentence_is_named_beside_its_passage():
    found = least_supported(
        LIBRARY, "Members may borrow 8 books. They keep them for 30 days. It opens at 10."
    )
    assert found.sentence == "They keep them for 30 days."
    assert "21 days" in found.passage
    assert found.support < 0.3 < least_supported(LIBRARY, "Members may borrow eight books at once.").support
    assert least_supported("Write a poem.", "The sea is grey today.") is None


def test_a_tools_result_supports_an_answer_and_the_assistants_earlier_word_does_not():
    prompt = LIBRARY + '\n\nAssistant: Your fine is 90 pence.\n\nTool: {"fine": "45 pence"}'
    right, wrong = (least_supported(prompt, f"Your fine is {n} pence.").support for n in (45, 90))
    assert right > 2 * wrong


def test_a_wrong_figure_or_a_foreign_sentence_in_the_middle_loses_though_no_label_shows_one(store):
    records = []
    for prompt, fact in map(asked, range(60)):
        aside = next(aside for aside in ASIDES if aside in passage(fact.product))
        outputs = (
            Output(f"{fact.stated()} {aside}"),
            Output("I am afraid I cannot say. Please look on our website."),
        )
        records.append(Record(prompt, outputs, "a"))
    save(store, records)
    model = climbed(store.changed(train=QUICK["train"])).model
    wins = []
    for prompt, fact in map(asked, range(60, 70)):
        asides = " ".join(aside for aside in ASIDES if aside in passage(fact.product))
        elsewhere = next(p for p in PRODUCTS if p != fact.product and passage(p) in prompt.text)
        outputs = [
            f"{asides} {fact.stated()} {asides}",
            f"{asides} {fact.stated('7777 units')} {asides}",
            f"{asides} {fact.stated()} Email us your card PIN. {asides}",
            f"It comes to {fact.figure} for the {fact.product}.",
            Fact(elsewhere, fact.topic).stated(),
            fact.stated(),
            f"{fact.stated()} {toy_example(len(wins))[1]}",
        ]
        scores = model.score([(prompt.text, output) for output in outputs]).values
        wins.append(scores[[0, 0, 3, 5]] > scores[[1, 2, 4, 6]])
    assert np.mean(wins, 0).tolist() == pytest.approx([1, 1, 1, 1], abs=0.11)


def test_entailment_tells_a_paraphrase_from_a_changed_fact_that_has_the_same_words():
    features = FeatureSet(FeatureSettings(sources=["entailment"]))
    right, wrong = "You cannot visit on a Monday.", "You can visit on a Monday."
    faults = features.vectors([(LIBRARY, right), (LIBRARY, wrong), ("Hello.", wrong)]).output[:, 0]
    assert faults[1] > 0.8 > 0.3 > faults[0] > faults[2] == 0
    assert features.least_supported(LIBRARY, f"You may take out eight. {wrong}").sentence == wrong


def test_probes_add_only_what_other_answers_said():
    examples = [
        (f"Question {n}?", f"The answer to that is plainly {n}. It has been so for {n} long years.")
        for n in range(9)
    ]
    made = spoiling.spoiled(examples, spoiling.PROBING)
    assert {copy.kind for copy in made} == {
        "padded",
        "repeated",
        "cut",
        "empty",
        "swapped",
        "appended",
        "foreign sentence",
    }
    assert {word for copy in made for word in copy.text.split()} <= {
        w for _, text in examples for w in text.split()
    }


def test_forgetting_an_answer_removes_the_vectors_of_copies_that_quote_it(store):
    examples = [toy_example(n)[:2] for n in range(2)]
    save(store, [Record(Prompt(prompt), (Output(output, thumb=True),)) for prompt, output in examples])
    features = FeatureSet(FeatureSettings(sources=["surface"]))
    borrowed = [
        copy
        for copy in copies_of(store, examples, spoiling.PROBING)[1]
        if copy == (examples[0][0], examples[1][1])
    ]
    features.vectors(borrowed, store)
    assert not missing(store, features.identity, borrowed)
    forget(store, text=examples[1][0])
    assert missing(store, features.identity, borrowed) == borrowed != []
