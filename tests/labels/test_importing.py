import csv
import json
import random
import string

import openpyxl
import pandas as pd
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from strop.conversations import Layout, read_records
from strop.conversations.texts import examples
from strop.labels.extraction import extract
from strop.sharpen.tasks import stored_tasks

PAIR = {"prompt": "Sky colour?", "output_a": "It is blue.", "output_b": "It is green.", "preferred": "a"}
QUESTION = [{"role": "user", "content": "Sky colour?"}]
BLUE, GREEN = ([{"role": "assistant", "content": f"It is {colour}."}] for colour in ("blue", "green"))
RATINGS = [("Größe?", "groß\nund 大", 4.5), ("Größe?", "NA", 2.0)]


def jsonl(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def counts(result):
    return tuple(result.json[name] for name in ("imported", "duplicates", "rejected"))


def preferred_outputs(store):
    labels = extract(store)
    return [
        text for _, text in examples(store, labels["first"].where(labels["target"] > 0.5, labels["second"]))
    ]


def ratings(path):
    return [(r.prompt.text, r.outputs[0].text, r.outputs[0].score) for r in read_records(path, Layout())]


def test_every_spelling_of_one_pair_is_the_same_pair(store, strop, tmp_path):
    rows = [
        PAIR,
        PAIR | {"output_a": "It is green.", "output_b": "It is blue.", "preferred": "b"},
        {"prompt": "Sky colour?", "chosen": "It is blue.", "rejected": "It is green."},
        {"chosen": "Sky colour? It is blue.", "rejected": "Sky colour? It is green."},
        {"prompt": QUESTION, "chosen": BLUE, "rejected": GREEN},
        {"chosen": QUESTION + BLUE, "rejected": QUESTION + GREEN},
        {"prompt": "Sky colour?", "chosen": QUESTION + BLUE, "rejected": QUESTION + GREEN},
    ]
    path = jsonl(tmp_path / "pairs.jsonl", *rows)
    assert counts(strop("import", path, "--json")) == (7, 0, 0)
    assert counts(strop("import", path, "--json")) == (0, 7, 0)
    assert preferred_outputs(store) == ["It is blue."]


@pytest.mark.parametrize(("label", "read"), [("tie", "tie"), ("A", "a"), (" b ", "b"), ("model_a", "a")])
def test_clear_spellings_of_a_preference_are_read(tmp_path, label, read):
    (record,) = read_records(jsonl(tmp_path / "p.jsonl", PAIR | {"preferred": label}), Layout())
    assert record.preferred == read


@pytest.mark.parametrize("codes", [(1, 2), (0, 1)])
def test_numbered_preferences_ask_which_is_meant_and_store_nothing(store, strop, tmp_path, codes):
    clean = jsonl(tmp_path / "clean.jsonl", PAIR)
    coded = jsonl(tmp_path / "coded.jsonl", *(PAIR | {"preferred": code} for code in codes))
    result = strop("import", clean, coded)
    assert result.code == 2
    assert "coded.jsonl, row 1" in result.err and "--labels" in result.err
    assert store.query("select * from prompts") == []


def test_other_columns_and_codes_are_mapped_and_each_rater_votes(store, strop, tmp_path):
    row = {"Task": "Add.", "Input": "1 + 1", "r1": "2", "r2": "3", "v1": 1, "v2": 1, "v3": 0}
    (tmp_path / "set.json").write_text(json.dumps([row]))
    columns = "prompt=Task+Input,output_a=r1,output_b=r2,preferred=v1+v2+v3"
    strop("import", tmp_path / "set.json", "--column", columns, "--labels", "1=a,2=b,0=tie")
    (label,) = extract(store).itertuples()
    assert max(label.target, 1 - label.target) == pytest.approx(5 / 6)
    assert examples(store, [label.first])[0][0] == "Add.\n\n1 + 1"


def test_a_named_raters_later_vote_replaces_the_earlier(store, strop, tmp_path):
    for preferred in "ab":
        strop("import", jsonl(tmp_path / "p.jsonl", PAIR | {"preferred": preferred, "rater": "r1"}))
    assert preferred_outputs(store) == ["It is green."]


def test_odd_texts_are_kept_as_text_or_set_aside_by_name(store, strop, tmp_path):
    noise = "".join(random.Random(0).choices(string.printable, k=10_000))
    rows = [
        {"prompt": "p", "output": output, "score": 1} for output in (noise, noise, True, 42, "a\0b", "\ud800")
    ]
    path = jsonl(tmp_path / "odd.jsonl", *rows)
    path.write_text(path.read_text() + '{"prompt": "p", "output": 1.50}\n{"prompt": \n')
    result = strop("import", path, "--json")
    assert counts(result) == (5, 0, 3)
    assert [reason.split(", ", 1)[1] for reason in sorted(result.json["reasons"])] == [
        "row 5: the output holds a NUL character",
        "row 6: the output holds half of a surrogate pair",
        "row 8: it is not valid JSON (Expecting value)",
    ]
    assert {row["text"] for row in store.query("select text from outputs")} == {noise, "true", "42", "1.50"}


@pytest.mark.parametrize(
    "text",
    [
        'prompt,output,score\nGröße?,"groß\nund 大",4.5\nGröße?,NA,2\n',
        '\ufeffPrompt,OUTPUT, Score \r\nGröße?,"groß\r\nund 大",4.5\r\n\r\n,,\r\nGröße?,NA,2\r\n',
        'Ratings, March;;\n\nprompt;output;score\nGröße?;"groß\nund 大";4,5\nGröße?;NA;2\n',
        'prompt, output, score\nGröße?, "groß\nund 大", 4.5\nGröße?, NA, 2\n',
        'Question\tAnswer\tRating\nGröße?\t"groß\nund 大"\t4.5\nGröße?\tNA\t2\n',
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert ratings(tmp_path / "r.csv") == RATINGS


def test_spreadsheets_and_parquet_read_like_csv(tmp_path):
    book = openpyxl.Workbook()
    for row in [["March ratings"], [], ["Prompt", "Output", "Score"], *RATINGS]:
        book.active.append(row)
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "r.xlsx")
    pd.DataFrame(RATINGS, columns=["prompt", "output", "score"]).to_parquet(tmp_path / "r.parquet")
    assert ratings(tmp_path / "r.xlsx") == ratings(tmp_path / "r.parquet") == RATINGS


def test_a_rows_checks_are_kept_for_tuning_and_a_bad_one_is_named(strop, store, tmp_path):
    rows = "prompt,output,score,checks\nTea?,Yes.,5,max_words=8\nMilk?,No.,1,\nSugar?,No.,1,shorter=3\n"
    (tmp_path / "r.csv").write_text(rows)

    first, again = (strop("import", "r.csv", "--json").json for _ in range(2))

    assert (first["imported"], first["rejected"], again["imported"]) == (2, 1, 0)
    assert "shorter is no type of check" in first["reasons"][0]
    (task,) = stored_tasks(store, checkable=True)
    assert (task.prompt.text, task.checks[0].value) == ("Tea?", 8)


def test_a_stray_cell_far_out_in_a_sheet_is_named(strop, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["J1048576"] = "prompt", "x"
    book.save(tmp_path / "r.xlsx")

    assert "reaches row 1,048,576 and column 10" in strop("import", "r.xlsx").err


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "prompt,output\ncafé,x".encode("cp1252"), "not UTF-8"),
        ("a.csv", b'prompt,output,score\np,"open,1\nq,r,2\n', "quotation marks"),
        ("a.csv", b'prompt,output,score\np,o,"1,234"\n', "could be 1234 or 1.234"),
        ("a.csv", b"ask,said\np,o\n", "--column"),
        ("a.csv", b"prompt,output,score\nTotal,,9\n", "summary row"),
        ("a.csv", b"", "no rows"),
        ("a.json", b'[{"prompt": ', "line 1"),
        ("a.jsonl", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl", b" " * 8_000_001, "longer than the limit"),
        ("a.parquet", b"nothing", "not a readable Parquet"),
        ("a.xlsx", b"nothing", "not a readable spreadsheet"),
        ("a.docx", b"", "expected a .jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_message_with_its_name_and_the_cause(strop, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    result = strop("import", name, "--json")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert name in result.err and cause in result.err


def test_a_co_ai_database_gives_no_pair_from_unrated_or_disabled_outputs(store, strop):
    url = f"{store.url}&options=-csearch_path%3Dpublic"
    with psycopg.connect(url) as source:
        source.execute(
            """create table goals as select 1 as id, 'cure' as goal_text;
               create table prompts as select 1 as id, 1 as goal_id, 'gen' as agent_name, 'p' as prompt_text;
               create table hypotheses as select 1 as prompt_id, 1 as goal_id, * from (values
                   ('best', 900, true), ('worst', 800, true), ('unrated', 750, true), ('off', 999, false)
               ) as h (text, elo_rating, enabled)"""
        )
    assert counts(strop("import", url, "--json")) == (4, 0, 0)
    assert counts(strop("import", url, "--json")) == (0, 4, 0)
    assert preferred_outputs(store.changed(goal="cure", extract={"agent": "gen"})) == ["best"]
    assert preferred_outputs(store.changed(goal="cure", extract={"agent": "other"})) == []


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=30)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(TEXTS.filter(str.strip), TEXTS, st.floats(-1e6, 1e6)), min_size=1, max_size=5))
def test_any_text_survives_csv_and_json_lines(tmp_path, rows):
    with (tmp_path / "r.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("prompt", "output", "score"), *rows])
    jsonl(tmp_path / "r.jsonl", *({"prompt": p, "output": o, "score": s} for p, o, s in rows))
    assert ratings(tmp_path / "r.csv") == ratings(tmp_path / "r.jsonl") == rows
