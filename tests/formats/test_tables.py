"""Data sets and labelling tools, in the layouts that they are published in."""

import json
import shlex

import pytest

from benchmarks.importing.logs import write
from strop.conversations import Layout, message_text
from strop.errors import InputError
from strop.labels import preview
from strop.scoring import parse_checks

Q, GOOD, BAD = "Name a soft metal.", "Tin is soft.", "Granite."
ASKED = [{"role": "user", "content": Q}]
TIN, GRANITE = ([{"role": "assistant", "content": text}] for text in (GOOD, BAD))
WINS, LOSES = (f"user: {Q}", GOOD, BAD, "a"), (f"user: {Q}", GOOD, BAD, "b")
CALL = {
    "role": "assistant",
    "tool_calls": [{"type": "function", "function": {"name": "find", "arguments": {"n": 1}}}],
}
TASK = {"prompt": Q, "answer1": GOOD, "answer2": BAD}


def shown(path, *columns, labels=""):
    """Each row as its prompt, its answers and its label."""
    found = preview([path], Layout.parse(columns, labels))
    assert found.reasons == []
    return [
        (
            " | ".join(f"{m['role']}: {message_text(m)}" for m in row["prompt"]),
            *(value for each in row.get("candidates", ()) for value in each.values()),
            *(
                row[n]
                for n in ("output", "output_a", "output_b", "preferred", "score", "thumb", "comment")
                if n in row
            ),
        )
        for row in found.rows
    ]


def studio(*results, data=TASK, **about):
    results = [{"from_name": name, "value": value} for name, value in results]
    return {"id": 1, "data": data, "annotations": [{"completed_by": 1, "result": results} | about]}


LAYOUTS = {
    "a ShareGPT pair whose answers begin alike": (
        {
            "conversations": [{"from": "human", "value": Q}],
            "chosen": {"from": "gpt", "value": "Sure. Tin."},
            "rejected": {"from": "gpt", "value": "Sure. Granite."},
        },
        [(f"user: {Q}", "Sure. Tin.", "Sure. Granite.", "a")],
    ),
    "a tool call as the answer": (
        {"prompt": ASKED, "chosen": [CALL], "rejected": GRANITE},
        [(f"user: {Q}", 'find({"n": 1})', BAD, "a")],
    ),
    "KTO, with the answer among the messages": (
        {"messages": ASKED + GRANITE, "label": False},
        [(f"user: {Q}", BAD, "down")],
    ),
    "Alpaca with a system prompt and history": (
        {
            "instruction": "Name one.",
            "input": "Soft.",
            "system": "Be brief.",
            "history": [["hi", "Hello!"]],
            "output": GOOD,
            "kto_tag": True,
        },
        [("system: Be brief. | user: hi | assistant: Hello! | user: Name one.\n\nSoft.", GOOD, "up")],
    ),
    "binarized UltraFeedback, which repeats the chosen conversation": (
        {
            "prompt": Q,
            "chosen": ASKED + TIN,
            "rejected": ASKED + GRANITE,
            "messages": ASKED + TIN,
            "score_chosen": 8,
        },
        [WINS],
    ),
    "Anthropic's dialogue": (
        {
            side: f"\n\nHuman: hi\n\nAssistant: Hello!\n\nHuman: {Q}\n\nAssistant: {text}"
            for side, text in (("chosen", GOOD), ("rejected", BAD))
        },
        [(f"user: hi | assistant: Hello! | user: {Q}", GOOD, BAD, "a")],
    ),
    "Arena on Kaggle": (
        {"prompt": json.dumps([Q]), "response_a": json.dumps([GOOD]), "response_b": json.dumps([BAD])}
        | {"winner_model_a": 0, "winner_model_b": 1, "winner_tie": 0},
        [LOSES],
    ),
    "Arena with parts": (
        {
            f"conversation_{side}": [
                {"role": m["role"], "content": [{"type": "text", "text": m["content"], "image": None}]}
                for m in ASKED + reply
            ]
            for side, reply in (("a", TIN), ("b", GRANITE))
        }
        | {"winner": "both_bad"},
        [(*WINS[:3], "tie")],
    ),
    "MT-Bench's first turn": (
        {
            "conversation_a": (ASKED + TIN) * 2,
            "conversation_b": (ASKED + GRANITE) * 2,
            "turn": 1,
            "winner": "model_a",
        },
        [WINS],
    ),
    "a worded preference": (TASK | {"preference": "b-is-slightly-better"}, [LOSES]),
    "HelpSteer3": (
        {
            "context": ASKED,
            "response1": GOOD,
            "response2": BAD,
            "overall_preference": -2,
            "individual_preference": [],
        },
        [WINS],
    ),
    "ranked answers": (
        {"prompt": Q, "answers": [{"answer": GOOD, "rank": 2}, {"answer": BAD, "rank": 1}]},
        [LOSES],
    ),
    "generations with ratings": (
        {"instruction": Q, "generations": [GOOD, BAD], "ratings": [5, 1]},
        [(f"user: {Q}", GOOD, 5, BAD, 1)],
    ),
    "retrieved passages": (
        {
            "user_input": Q,
            "retrieved_contexts": ["Tin bends.", "Rock does not."],
            "response": GOOD,
            "score": 1,
        },
        [(f"user: Tin bends.\n\nRock does not.\n\n{Q}", GOOD, 1)],
    ),
    "multiple choice": (
        {"question": Q, "choices": ["Tin", "Rock"], "response": GOOD, "score": 1},
        [(f"user: {Q}\n\nTin\nRock", GOOD, 1)],
    ),
    "a request and its response in one object": (
        {"messages": ASKED, "choices": [{"message": TIN[0]}]},
        [(f"user: {Q}", GOOD)],
    ),
    "feedback as an object": (
        {"messages": ASKED, "response": BAD, "feedback": {"rating": "down", "comment": "Not a metal."}},
        [(f"user: {Q}", BAD, "down", "Not a metal.")],
    ),
    "a rating inside a message": ({"messages": [*ASKED, TIN[0] | {"rating": 5}]}, [(f"user: {Q}", GOOD, 5)]),
    "an answer that is JSON": (
        {"prompt": Q, "output": '{"metal": "tin"}', "thumb": "up"},
        [(f"user: {Q}", '{"metal": "tin"}', "up")],
    ),
    "Label Studio's choice, with a comment": (
        studio(("best", {"choices": ["Answer 2"]}), ("why", {"text": ["It is shorter."]})),
        [LOSES],
    ),
    "Label Studio's stars": (
        studio(("rating", {"rating": 4}), data={"prompt": Q, "response": GOOD}),
        [(f"user: {Q}", GOOD, 4)],
    ),
    "Label Studio's JSON-MIN": (
        TASK
        | {"pick": [{"selected": "right"}], "id": 1, "annotator": 2, "annotation_id": 3, "lead_time": 4.5},
        [LOSES],
    ),
    "Argilla 1, with a discarded response": (
        {
            "instruction": Q,
            "response": GOOD,
            "quality": [
                {"user_id": "a", "value": 5, "status": "submitted"},
                {"user_id": "b", "value": 1, "status": "discarded"},
            ],
            "quality-suggestion": 2,
        },
        [(f"user: {Q}", GOOD, 5)],
    ),
    "Argilla 2's ranking": (
        TASK
        | {
            "rank.responses": [["answer2", "answer1"]],
            "rank.responses.users": ["a"],
            "rank.suggestion": ["answer1"],
        },
        [LOSES],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_published_layout_is_read_with_no_option(tmp_path, name):
    row, rows = LAYOUTS[name]
    assert shown(write(tmp_path / "set.jsonl", [row])) == rows


def test_a_column_is_a_path_into_objects_and_lists(tmp_path):
    row = {
        "info": {"post": Q},
        "summaries": [{"text": GOOD}, {"text": BAD}],
        "votes": [{"pick": 1}, {"pick": 0}],
    }
    columns = (
        "prompt=info.post",
        "output_a=summaries[0].text",
        "output_b=summaries[-1].text",
        "preferred=votes[*].pick",
    )
    assert shown(write(tmp_path / "set.jsonl", [row]), *columns, labels="0=a,1=b") == [LOSES, WINS]


@pytest.mark.parametrize(
    ("row", "named", "stored"),
    [
        (
            {"prompt": Q, "response": GOOD, "verbosity": 1, "helpfulness": 4},
            "verbosity, helpfulness",
            {"output": GOOD, "score": 4},
        ),
        ({"ask": Q, "said": GOOD, "thumb": "up"}, "ask, said, thumb", {"output": GOOD, "thumb": "up"}),
        (
            {"request": Q, "chosen": "Sure. Tin.", "rejected": "Sure. Rock."},
            "request, chosen",
            {"output_a": "Sure. Tin."},
        ),
        (TASK | {"best_one": "b"}, "best_one", {"preferred": "b"}),
        (
            studio(("tone", {"rating": 1}), ("quality", {"rating": 4}), data={"prompt": Q, "response": GOOD}),
            "tone, quality",
            {"score": 4},
        ),
    ],
)
def test_where_a_choice_is_needed_the_fields_are_listed_with_a_command_that_works(
    strop, tmp_path, row, named, stored
):
    refused = strop("import", write(tmp_path / "my set.jsonl", [row]))
    assert refused.code == 2 and named in refused.err

    (read,) = strop(*shlex.split(refused.err.partition("Try: strop ")[2]), "--json").json["rows"]
    assert read["prompt"] == ASKED and read.items() >= stored.items()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            [{"prompt": {"title": "Metals", "body": Q}, "output": GOOD, "score": 1}],
            "--column prompt=prompt.title",
        ),
        ([{"prompt": Q, "output": {"metal": "tin", "sure": True}, "score": 1}], "keep it as JSON"),
        (
            [TASK | {"preferred": code} for code in ("tie", "ours", "theirs", "ours")],
            "--labels 'ours=?,theirs=?'",
        ),
        (
            [{"chosen": (ASKED + TIN) * 2, "rejected": (ASKED + GRANITE) * 2}],
            "differ before their last answer",
        ),
        ([{"messages": [{"role": "user", "content": [1, None]}, *TIN]}], "row 1"),
        (
            [{"prompt": Q, "output": GOOD, "score": 1e308}, {"prompt": Q, "output": BAD, "score": -1e308}],
            "limit",
        ),
        ([{"prompt": Q, "output": GOOD, "score": "9" * 5000}], "not a finite number"),
        ([{"prompt": Q, "output": GOOD, "checks": "matches=a{99999999999999999999}"}], "repeats"),
        (
            [
                {"ticket": n // 2, "role": role, "content": "hi"}
                for n, role in enumerate(("user", "assistant") * 2)
            ],
            "group=ticket",
        ),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(tmp_path, rows, cause):
    with pytest.raises(InputError) as refused:
        preview([write(tmp_path / "set.jsonl", rows)], Layout())
    assert cause in str(refused.value)


def test_a_number_too_long_to_read_sets_only_its_row_aside(tmp_path):
    path = write(tmp_path / "set.jsonl", [TASK | {"preferred": "a"}])
    path.write_text(path.read_text() + '{"prompt": "p", "output": "o", "score": ' + "9" * 5000 + "}\n")
    found = preview([path], Layout())
    assert len(found.rows) == 1 and "row 2" in found.reasons[0] and "too many digits" in found.reasons[0]


def test_a_pattern_that_backtracks_gets_an_answer_or_is_named(monkeypatch):
    monkeypatch.setattr("strop.scoring.checks.MATCH_SECONDS", 0.3)
    words, runaway = parse_checks([r"matches=^(\w+\s?)+$", "matches=(a|aa)+$"], "checks")
    assert not words.passes("a" * 50 + "!")
    with pytest.raises(InputError, match="took over"):
        runaway.passes("a" * 80 + "!")


def test_the_summary_says_what_is_held_and_ignored_and_a_preview_stores_nothing(store, strop, tmp_path):
    rows = [TASK | {"preferred": vote, "topic": "metals"} for vote in ("a", "b", "tie")]
    path = write(tmp_path / "set.jsonl", rows)

    previewed = strop("import", path, "--preview").out
    assert GOOD in previewed and "a is better" in previewed
    assert store.query("select 1 from splits") == []

    printed = strop("import", path).out
    for said in (previewed, printed):
        assert "It holds 2 preferences, 1 tie." in said and "Fields ignored: topic." in said
    assert "strop import --undo 1" in printed and "Next: strop run" not in printed
    assert (
        "no labels" in strop("import", write(tmp_path / "bare.jsonl", [{"prompt": Q, "output": "Lead."}])).out
    )


def test_a_long_text_that_is_not_read_is_pointed_out(tmp_path):
    path = write(
        tmp_path / "set.jsonl", [{"story": "Once more. " * 20, "question": Q, "output": GOOD, "thumb": "up"}]
    )
    assert "--column prompt=story+question" in preview([path], Layout()).notes[0]


def test_a_named_file_that_gives_nothing_stops_the_others_too(store, strop, tmp_path):
    good, bad = (
        write(tmp_path / f"{n}.jsonl", [{"prompt": Q, "output": GOOD, "score": n}]) for n in (1, "five")
    )
    refused = strop("import", good, bad)
    assert refused.code == 2 and "five.jsonl, row 1" in refused.err
    assert store.query("select 1 from prompts") == []
