import random

import pytest

from benchmarks.traffic import INSTRUCTIONS
from benchmarks.traffic.callers import FIRST_DAY
from benchmarks.traffic.shop import system_prompt
from strop.conversations import Output, Prompt, Record, place, question_of, save
from strop.labels import extract
from tests.conversations.talks import Talk, stored
from tests.reward.toy import QUICK, train_attempt

QUESTION = "How heavy is the Alder tent?"


def chat(*said, system=None):
    turns = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def passages(seed):
    return system_prompt(INSTRUCTIONS, FIRST_DAY, "Alder tent", random.Random(seed), 4)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (chat(QUESTION), chat("how heavy is the  alder tent")),
        (chat(QUESTION, system=passages(1)), chat("hi", "Hello!", QUESTION, system=passages(2))),
        tuple(chat("Is this Alder tent in stock?", system=passages(seed)) for seed in (1, 2)),
        (chat(QUESTION), chat(QUESTION, "900 grams.", "Tell me more")),
        (chat(f"It is 2 March 2026, 10:00. {QUESTION}"), chat(f"It is 9 June 2026, 17:41. {QUESTION}")),
        (chat(f"{passages(1)}\n\nQuestion: {QUESTION}"), chat(f"{passages(2)}<query>{QUESTION}</query>")),
    ],
)
def test_a_question_is_the_same_whatever_surrounds_it(one, other):
    assert question_of(one).key == question_of(other).key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (chat("hi", "Hello!", QUESTION), chat("hi", "Hello!", "How heavy is the Cairn stove?")),
        (chat("Summarise this", system=passages(1)), chat("Summarise this", system=passages(2))),
        tuple(chat("Write an overview of this shop.", system=passages(seed)) for seed in (1, 2)),
        tuple(chat("List the prices in this document.", system=passages(seed)) for seed in (1, 2)),
        tuple(chat(f"{passages(seed)}\nQuestion: Is this claim supported?") for seed in (1, 2)),
    ],
)
def test_the_same_words_about_different_things_are_different_questions(one, other):
    assert question_of(one).key != question_of(other).key


@pytest.mark.parametrize("stock", ["hi", "continue"])
def test_conversations_in_a_file_that_share_a_stock_phrase_stay_apart(store, strop, tmp_path, stock):
    rows = [[f"{stock},Hi there!,up,c{n}", f"real question {n},answer {n},down,c{n}"] for n in range(150)]
    lines = [line for pair in rows for line in pair[:: 1 if stock == "hi" else -1]]
    (tmp_path / "labels.csv").write_text("\n".join(["prompt,output,thumb,conversation_id", *lines]))

    assert strop("import", "labels.csv").code == 0

    labels = extract(store)
    assert labels["group_id"].nunique() == 150
    assert labels["split"].value_counts().min() >= 15


def test_served_conversations_that_open_with_a_greeting_stay_apart(server, store):
    talks = [
        Talk(server).say("hi", f"Where is order {n}?").vote(0, thumb="up").vote(thumb="up") for n in range(20)
    ]

    assert len({stored(store)[talk.ids[1]].group for talk in talks}) == 20
    assert len(extract(store)) == 40


def test_a_conversation_that_asks_two_other_groups_questions_is_logged_and_joins_neither(server, store):
    questions = [f"What does product {n} cost?" for n in range(2)]
    before = place(store, list(map(Prompt, questions)))

    talk = Talk(server).say(*questions).vote(0, thumb="up").vote(1, thumb="down")

    assert [stored(store)[name].feedback[0].outcome for name in talk.ids] == [1, 0]
    assert place(store, list(map(Prompt, questions))) == before
    assert extract(store)["group_id"].tolist() == [before[0].group_id]


def test_remembering_recurring_questions_under_a_clock_earns_no_proposal(store):
    chance, records = random.Random(0), []
    for number in range(60):
        words = " ".join(chance.choices(["tent", "STOVE", "mat,", "flask!", "42", "rope"], k=5 + number))
        answer = Output(words, thumb=chance.random() < 0.5)
        for second in range(8):
            system = f"The time is 10:{number:02}:{second:02}."
            records.append(
                Record(Prompt.of(chat(f"What does product {number} cost?", system=system)), (answer,))
            )
    save(store, records)

    labels = extract(store)
    assert (len(labels), labels["group_id"].nunique()) == (480, 60)
    assert train_attempt(store.changed(**QUICK)).proposal is None
