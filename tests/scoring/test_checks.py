import json

import pytest

from strop.errors import InputError
from strop.scoring.checks import parse_checks
from strop.sharpen.tasks import read_tasks


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ("includes=cat", "A Cat.", "A catalogue."),
        ("excludes=,", "Red and blue.", "Red, blue."),
        ("starts_with=We", '"We sail."', "Wet sails."),
        ("ends_with=?", '"Why?"', "Why? Because."),
        ("equals=paris", "**Paris.**", "Paris, I think."),
        (r"matches=\d{4}", "In 1969.", "Long ago."),
        ("max_words=3", "It's a well-lit", "It is well lit"),
        ("min_words=2", "Two words", "One"),
        ("sentences=1", "Pi is 3.14!", "One. Two."),
        ("list_items=2", "Here:\n1. a\n- b", "1. a"),
        ("last_number=1200", "3 × 400 = 1,200.", "1200 or 7"),
        ("json", '{"a": 1}', "{a: 1}"),
        ("excludes=x", "y", " "),
    ],
)
def test_a_check_tells_a_good_answer_from_a_bad_one(check, good, bad):
    (parsed,) = parse_checks([check], "here")
    assert (parsed.passes(good), parsed.passes(bad)) == (True, False)


@pytest.mark.parametrize("check", ["rhymes=yes", "max_words=few", "matches=(", "includes", {"value": 3}, 7])
def test_a_bad_check_is_refused(check):
    with pytest.raises(InputError, match="here: bad check"):
        parse_checks([check], "here")


def test_a_spreadsheet_of_prompts_reads_like_the_json_lines(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prompt": "Hi", "checks": [{"type": "max_words", "value": 3}]}\n')
    (tmp_path / "a.csv").write_bytes(b"\xef\xbb\xbfPrompt;Checks\r\n\r\nHi;Max_Words=3\r\n")
    assert read_tasks(tmp_path / "a.csv") == read_tasks(tmp_path / "a.jsonl")


def test_a_row_without_a_prompt_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prompt": "Hi"}\n{"text": "Ho"}\n')
    with pytest.raises(InputError, match=r"a\.jsonl, row 2: it has no prompt"):
        read_tasks(tmp_path / "a.jsonl")


def test_a_json_schema_is_checked_and_nothing_is_fetched_for_it():
    schema = {"type": "object", "required": ["cups"], "properties": {"cups": {"type": "integer"}}}
    for given in ({"type": "json_schema", "value": schema}, f"json_schema={json.dumps(schema)}"):
        (check,) = parse_checks([given], "")
        assert [check.passes(text) for text in ('{"cups": 2}', '{"cups": "two"}', "two")] == [
            True,
            False,
            False,
        ]
    with pytest.raises(InputError, match="needs a JSON Schema"):
        parse_checks(['json_schema={"type": "teapot"}'], "")
    with pytest.raises(InputError, match="Inline it"):
        parse_checks(['json_schema={"$ref": "other.json"}'], "")[0].passes("{}")
