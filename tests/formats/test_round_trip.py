"""One set of conversations, written in every format, reads back the same."""

import csv
import gzip
import json
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.importing.logs import LOGS, Chat, write
from benchmarks.importing.preferences import PREFERENCES, Pair
from strop.conversations import Entry, Findings, Layout, logged, message_text, read_records, scan_entries
from strop.llm import tool_call

AWKWARD = [
    "42",
    "null",
    "1.50",
    '{"a": 1}',
    "[1, 2]",
    '"quoted"',
    "Human: hi",
    "a\n\nb",
    "<b>&amp;</b>",
    "{",
    "大",
]
TEXTS = (
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=20) | st.sampled_from(AWKWARD)
).map(lambda text: text.strip() or "x")
TURNS = st.lists(st.tuples(TEXTS, st.none() | TEXTS, TEXTS, st.booleans()), min_size=1, max_size=3)


def chat(number, system, turns):
    messages, thumbs = [{"role": "system", "content": system}], {}
    for i, (question, result, answer, up) in enumerate(turns):
        messages.append({"role": "user", "content": question})
        if result is not None:
            messages.append(
                {"role": "assistant", "content": "", "tool_calls": [tool_call(f"c{i}", "look", '{"n": 1}')]}
            )
            messages.append({"role": "tool", "content": result, "tool_call_id": f"c{i}"})
        thumbs[len(messages)] = up
        messages.append({"role": "assistant", "content": answer})
    return Chat(f"chat-{number}", messages, thumbs)


CHATS = [
    chat(0, "Be brief.", [("hi", None, "Hello!", True), ("Is the shed shut?", "shut", "Yes.", False)]),
    chat(1, "Be brief.", [("hi", None, "Hello!", False), ("Name a soft metal.", None, "Tin.\nOr 铅.", True)]),
]


def words(messages):
    return tuple((message["role"], message_text(message)) for message in messages)


def wanted(chats, family):
    """Each reply after all that came before it, and its thumb."""
    return {
        (words([*asked, reply]), chat.thumbs.get(i) if family.thumbs else None)
        for chat in chats
        for i, asked, reply in chat.requests()
    }


def read(path):
    findings = Findings()
    entries = list(scan_entries([path], findings=findings))
    assert all(isinstance(entry, Entry) for entry in entries), entries
    found = {
        (words([*request.messages, *request.answers[0].messages]), rating and rating.thumb)
        for entry in entries
        for request in entry.requests()
        for rating in request.ratings or [None]
    }
    # A row of feedback repeats the turns before it, without their thumbs.
    rated = {said for said, thumb in found if thumb is not None}
    return list(findings.formats), {
        (said, thumb) for said, thumb in found if thumb is not None or said not in rated
    }


@settings(max_examples=30)
@given(st.lists(st.tuples(TEXTS, TURNS), min_size=1, max_size=3))
def test_conversations_read_back_the_same_from_every_log(drawn):
    chats = [chat(i, *each) for i, each in enumerate(drawn)]
    with tempfile.TemporaryDirectory() as folder:
        for name, family in LOGS.items():
            assert read(family.write(Path(folder), chats)) == ([name], wanted(chats, family))


@settings(max_examples=30)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=3))
def test_preferences_read_back_the_same_from_every_layout(drawn):
    with tempfile.TemporaryDirectory() as folder:
        for name, row in PREFERENCES.items():
            path = write(Path(folder) / "pairs.jsonl", (row(Pair(i, *each)) for i, each in enumerate(drawn)))
            assert preferences(path) == drawn, name


def preferences(path):
    found = []
    for record in read_records(path, Layout()):
        first, second = record.outputs
        ahead = record.preferred == "a" if record.preferred else first.score > second.score
        found.append(
            (record.prompt.text, *((first.text, second.text) if ahead else (second.text, first.text)))
        )
    return found


def resaved(rows, folder):
    """The same rows in the other ways that people save them."""
    lines = write(folder / "a.jsonl", rows)
    (folder / "b.JSONL.gz").write_bytes(gzip.compress(lines.read_bytes()))
    (folder / "c.json").write_text(
        "\ufeff" + json.dumps({"data": rows}, indent=2, ensure_ascii=False), newline="\r\n"
    )
    (folder / "d.log").write_bytes(lines.read_bytes())
    with zipfile.ZipFile(folder / "e.zip", "w") as archive:
        archive.write(lines, "export/a.jsonl")
    with (folder / "f.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        table.writeheader()
        table.writerows(
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()} for r in rows
        )
    pd.DataFrame(rows).to_csv(folder / "g.csv")
    pd.DataFrame(rows).to_json(folder / "h.jsonl", orient="records", lines=True)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("name", LOGS)
def test_a_log_saved_another_way_reads_the_same(tmp_path, name):
    family = LOGS[name]
    chats = CHATS[:1] if family.alone else CHATS
    for path in resaved([row for each in chats for row in family.rows(each)], tmp_path):
        assert read(path) == ([name], wanted(chats, family)), path.name


@pytest.mark.parametrize("name", PREFERENCES)
def test_preferences_saved_another_way_read_the_same(tmp_path, name):
    pairs = [
        ("Name a soft metal.", "Tin.\nOr 铅.", 'It\'s "granite".'),
        ("2 + 2?", "Four, of course.", "Five"),
    ]
    rows = [PREFERENCES[name](Pair(i, *each)) for i, each in enumerate(pairs)]
    paths = resaved(rows, tmp_path)
    pd.DataFrame(rows).to_parquet(tmp_path / "i.parquet")
    for path in [*paths, tmp_path / "i.parquet"]:
        assert preferences(path) == pairs, path.name


def test_every_log_is_stored_whole_once_and_can_be_taken_back(store, strop, tmp_path):
    for name, family in LOGS.items():
        path = family.write(tmp_path, CHATS)
        first, again = (strop("import", path, "--json").json for _ in range(2))
        found = {
            (words([*each.messages, each.answer]), next((bool(f.outcome) for f in each.feedback), None))
            for each in logged(store)
        }
        assert found == wanted(CHATS, family), name
        assert (first["format"], first["holds"]["conversations"], again["imported"]) == (name, 2, 0)
        assert len(store.query("select 1 from ratings")) == first["holds"]["thumbs"] == 4 * family.thumbs, (
            name
        )

        assert strop("import", "--undo", first["id"], "--json").json["conversations"] == 2
        assert [store.query(f"select 1 from {table}") for table in ("messages", "prompts")] == [[], []]
