import json

import pytest

from strop.conversations.formats.transcripts import SetAside, read
from strop.errors import InputError
from tests.mining.chats import BROKEN, write_chats


def write_lines(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_a_claude_code_log_keeps_errors_and_sets_subagents_apart(tmp_path):
    def row(kind, content, **more):
        return {"type": kind, "sessionId": "s", "message": {"role": kind, "content": content}} | more

    result = {"type": "tool_result", "tool_use_id": "t", "content": "denied", "is_error": True}
    rows = [
        {"type": "summary", "summary": "Earlier"},
        row("user", "Fix it"),
        row("assistant", [{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}]),
        row("user", "Look around", isSidechain=True, uuid="side"),
        row("assistant", [{"type": "text", "text": "Seen"}], isSidechain=True, uuid="x", parentUuid="side"),
        row("user", [result]),
    ]
    main, side = read(write_lines(tmp_path / "log.jsonl", rows))
    assert (main.name, [turn.role for turn in main.turns]) == ("s", ["user", "assistant"])
    assert [(c.name, c.arguments, c.output, c.failed) for c in main.calls] == [
        ("Bash", {"command": "ls"}, "denied", True)
    ]
    assert (side.name, [turn.text for turn in side.turns]) == ("s/side", ["Look around", "Seen"])


@pytest.mark.parametrize(
    ("asks", "answers"),
    [
        (
            ("gpt", '<tool_call>{"name": "ls", "arguments": {}}</tool_call>'),
            ("tool", "<tool_response>a</tool_response>"),
        ),
        (("function_call", '{"name": "ls", "arguments": {}}'), ("observation", "a")),
    ],
)
def test_sharegpt_tool_calls_are_kept(tmp_path, asks, answers):
    turns = [{"from": who, "value": text} for who, text in [("human", "List"), asks, answers, ("gpt", "a")]]
    (tmp_path / "chats.json").write_text(json.dumps([{"id": 7, "conversations": turns}]))
    (found,) = read(tmp_path / "chats.json")
    assert (found.name, found.task) == ("7", "List")
    assert [(call.name, call.output) for call in found.calls] == [("ls", "a")]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = write_chats(tmp_path / "clean.jsonl", {"a": BROKEN})
    text = clean.read_text().replace('"role": "user"', '"Role": "User"').replace('"messages"', '"Messages"')
    (tmp_path / "saved.JSONL").write_text(f"{text}\n\n", encoding="utf-8-sig", newline="\r\n")
    assert [t.turns for t in read(tmp_path / "saved.JSONL")] == [t.turns for t in read(clean)]


def test_a_bad_row_is_set_aside_by_its_number_and_the_rest_are_read(tmp_path):
    path = write_chats(
        tmp_path / "chats.jsonl", {"a": [{"role": "narrator"}], "b": [7], "c": [], "d": BROKEN}
    )
    path.write_text(path.read_text() + '{"messages": [')
    *bad, good, cut = read(path)
    assert bad == [
        SetAside(f"{path}:1", "a message has an unknown role"),
        SetAside(f"{path}:2", "a message or one of its tool calls is malformed"),
        SetAside(f"{path}:3", "it has no messages"),
    ]
    assert (good.name, cut.source) == ("d", f"{path}:5")


def test_another_kind_of_file_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"pairs.jsonl, row 1: it has no output"):
        list(read(write_lines(tmp_path / "pairs.jsonl", [{"prompt": "x"}])))
