import json
from datetime import datetime
from pathlib import Path

import pytest

from strop.conversations.formats.transcripts import transcript
from strop.errors import InputError
from strop.evolve.examples.dataset import split
from strop.evolve.examples.sources import golden, mined
from strop.evolve.targets.reading import parse_target
from strop.mining.archive import Stored
from tests.evolve.scripts import case, write_rows
from tests.mining.chats import BROKEN, FINE

TOOLS = parse_target(Path("tools.json"), json.dumps([{"name": "read_file", "description": "Reads."}]))


def test_each_golden_row_gets_the_strictest_check_that_it_allows(tmp_path):
    rows = [
        {"Question": "6 x 7?", "Answer": 42},
        {
            "prompt": "Explain.",
            "expected": "A long reference answer that nobody would ever repeat word for word.",
        },
        {"prompt": "Open it.", "tool": "read_file"},
        {"prompt": "Hello.", "tool": "None"},
        {"prompt": "Guess.", "validator": {"type": "refused"}},
    ]
    cases = golden(write_rows(tmp_path / "e.jsonl", rows * 2), TOOLS)
    assert [c.validator.type for c in cases] == [
        "answer_contains",
        "rubric",
        "tool_used",
        "no_tool_used",
        "refused",
    ]
    assert cases[0].validator.expected == ("42",)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"expected": "x"}, "no prompt"),
        ({"prompt": "x", "tool": "grep"}, "no tool named grep"),
        ({"prompt": "x", "validator": "vibes"}, "not a type of validator"),
    ],
)
def test_a_bad_golden_row_is_refused_by_its_number(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"e.jsonl, row 1.*{cause}"):
        golden(write_rows(tmp_path / "e.jsonl", [row]), TOOLS)


def test_a_failed_call_becomes_the_known_failure_of_a_mined_example():
    stored = [
        Stored(0, transcript("t", "f", chat), (), None, None, datetime.now()) for chat in (BROKEN, FINE)
    ]
    broken, fine = mined(stored, TOOLS)
    assert broken.failure_example == 'read_file({"path": "plan"}) -> Error: no such file: plan'
    assert (fine.prompt, fine.expected_behavior) == ("What is in notes?", 'read_file({"path": "notes"})')


def test_an_example_keeps_its_split_as_the_set_grows(store):
    cases = [case(str(n), f"Task {n}", "x") for n in range(500)]
    small, large = split(store, cases[:9]), split(store, cases)
    assert [len(small.train), len(small.validation), len(small.test)] == [3, 3, 3]
    assert all(
        c in getattr(large, name) for name in ("train", "validation", "test") for c in getattr(small, name)
    )
    assert (small.examples_needed(), large.examples_needed()) == (230, 0)
