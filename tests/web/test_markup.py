import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.traffic import assistant, conversations, play
from strop.conversations import Conversation, Response, logged, save_conversations
from strop.web.pages import markup, turns

SCRAPS = [
    "<b>",
    "<script>",
    "`",
    "```html\n",
    "\n",
    " ",
    "*",
    "[a](",
    "http://a.b",
    ")",
    "&amp;",
    '"',
    "|",
    "word",
    "中",
]


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<img src=x>", "<p>&lt;img src=x&gt;</p>"),
        ("[a](javascript:alert(1))", "<p>[a](javascript:alert(1))</p>"),
        ("[a](/sign-out)", '<p><a rel="noopener noreferrer nofollow">a</a></p>'),
        (
            "![a](http://b.example)",
            '<p>!<a href="http://b.example" rel="noopener noreferrer nofollow">a</a></p>',
        ),
        ("[1]: http://b.example", "<p>[1]: http://b.example</p>"),
        ("```nonsense\n<b>\n```", "<pre><code>&lt;b&gt;\n</code></pre>"),
        ("half \ud83d", "<p>half ?</p>"),
    ],
)
def test_markdown_runs_nothing_loads_nothing_and_hides_nothing(text, html):
    assert markup.markdown(text).strip() == html


def test_json_is_laid_out_only_where_that_changes_nothing_else():
    assert markup.markdown('{"a": [1]}').count("\n") == 5
    assert markup.markdown('{"a": 1.10, "a": 2}').striptags() == '{"a": 1.10, "a": 2}'


@given(*[st.lists(st.sampled_from(SCRAPS), max_size=30).map("".join)] * 2)
def test_marking_differences_adds_marks_and_changes_nothing_else(first, second):
    for text, marked in zip((first, second), markup.side_by_side(first, second), strict=True):
        assert re.sub("</?mark>", "", marked) == markup.markdown(text)
    kept = [
        unescape(re.sub("</?mark>", "", lines)) for kind, lines in markup.edits("", first) if kind == "added"
    ]
    assert "".join(kept) == "\n".join(first.splitlines())


def test_only_what_differs_is_marked_unless_that_is_nearly_everything():
    assert markup.side_by_side("It costs **12.50** in all.", "It costs **15 or so** in all.")[1] == (
        "<p>It costs <strong><mark>15 or so</mark></strong> in all.</p>\n"
    )
    assert "<mark>" not in "".join(markup.side_by_side("one " * 100, "two " * 100))


def test_each_message_is_shown_once_though_the_history_is_trimmed_or_asked_again(store):
    histories = ["q1 a1", "q1 a1 q2 a2", "q1 a1 q2 again", "q2 again q3 a3"]
    for i, history in enumerate(histories):
        said = [
            {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(history.split())
        ]
        save_conversations(
            store, [Conversation(tuple(said), (Response(len(said) - 1, str(i)),), "c")], source="served"
        )

    found = turns.turns(logged(store)[::-1])

    assert [([m["content"] for m in turn.asked], turn.again) for turn in found] == [
        (["q1"], False),
        (["q2"], False),
        ([], True),
        (["q3"], False),
    ]


def test_a_reviewer_is_shown_the_passage_that_the_question_is_about():
    for held in conversations(1, 20):
        *_, last = play(held, assistant)
        if "order" not in held.said[-1]:
            assert held.product in turns.nearest_passage(last.request["messages"])[0]
    assert turns.nearest_passage([{"role": "user", "content": "How heavy is the tent?"}]) == ("", [])
