import pytest

from strop.behaviour.cases import load_cases
from strop.errors import InputError

FILE = """\
category: mandatory_tool
description: Compute with a tool.
prompts:
  - id: one
    prompt: What is 6 × 7?
    validator: {type: tool_used, tools: [terminal], command_contains: [python, bc]}
    ground_truth: 42
    failure_example: {what_happened: It guessed.}
  - id: two
    prompt: Check the folder, then list it.
    validator: {type: two_step_verification, steps: [check_exists, list_contents]}
"""


def load(tmp_path, text, **options):
    (tmp_path / "cases.yaml").write_bytes(text.encode())
    return load_cases(tmp_path, **options)


def test_cases_take_their_files_category(tmp_path):
    one, two = load(tmp_path, FILE)
    assert (one.category, one.ground_truth, one.validator.tools) == ("mandatory_tool", "42", ("terminal",))
    assert (two.validator.type, two.validator.steps) == ("sequence", ("check_exists", "list_contents"))


def test_a_file_saved_on_windows_with_other_letter_case_gives_the_same_cases(tmp_path):
    saved = "\ufeff" + FILE.replace("\n", "\r\n\r\n").replace("prompt", "Prompt").replace(
        "tool_used", "TOOL_USED"
    )
    assert load(tmp_path, saved) == load(tmp_path, FILE)


def test_expected_answers_stay_as_typed(tmp_path):
    (case,) = load(tmp_path, "- {id: 007, prompt: p, validator: {type: exact, expected: [no, 1.10, 12:30]}}")
    assert (case.id, case.category, case.validator.expected) == ("007", "cases", ("no", "1.10", "12:30"))


def test_prompts_that_differ_only_in_numbers_are_one_cluster(tmp_path):
    prompts = ["Add 2 and 3", "add 41 and 1,000.5", "Subtract 2 and 3"]
    cases = load(
        tmp_path, "\n".join(f"- {{id: '{p}', prompt: '{p}', validator: tool_used}}" for p in prompts)
    )
    assert [case.cluster for case in cases] == ["add # and #", "add # and #", "subtract # and #"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE.replace("tool_used", "vibes"), r"cases.yaml, case 1 \(one\): validator: vibes is not a type"),
        (FILE.replace("command_contains", "comand"), r"case 1 \(one\): validator.comand: there is no such"),
        (FILE.replace("id: two", "id: one"), "case 2: another case already has the id one"),
        ("- {id: a, prompt: b}", r"case 1 \(a\): validator: it is missing"),
        ("- {id: a, prompt: b, validator: {}}", r"case 1 \(a\): validator: it checks nothing"),
        ("- {id: a, prompt: ' ', validator: refused}", "prompt: it is blank"),
        ("- {id: a, prompt: b, validator: refused, files: {../x: y}}", "../x is not inside the home"),
        ("- {id: a, prompt: b, validator: {steps: [{expected: c}]}}", "steps: a step is prose, or"),
        ("- {id: a, prompt: b, validator: refused, files: {~//x: y}}", "/x is not inside the home"),
        ("prompts: [a: b: c]", "cases.yaml is not valid UTF-8 YAML.*line 1"),
        ("", "holds no cases"),
    ],
)
def test_a_bad_case_refuses_its_file_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_an_unknown_category_lists_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"no category maths\. There are: mandatory_tool"):
        load(tmp_path, FILE, categories=["maths"])
