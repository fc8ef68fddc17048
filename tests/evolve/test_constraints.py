import json
from pathlib import Path

import pytest

from strop.evolve.search.constraints import Breach, Constraints, gist
from strop.evolve.search.reflection import proposed
from strop.evolve.targets.reading import parse_target
from strop.llm.chat import Reply
from strop.settings import Settings
from tests.evolve.scripts import BODY, FRONT, RULE, case

TOOLS = [
    {
        "name": "find",
        "description": "Finds.",
        "input_schema": {"properties": {"q": {"description": "Words."}}},
    }
]
TRAIN = [case("a", "Sign off.", "OVER")]
TEST = [
    case("b", "Which city lies on the lake at the foot of the hills?", "Zurich"),
    case("c", "Bye.", "OVER"),
]


def breach(name, source, changes, section=None, similarity=0):
    target = parse_target(Path(name), source, section)
    settings = Settings().changed(evolve={"similarity": similarity})
    found = Constraints(target, settings, TRAIN, TEST).breach(target.parts | changes)
    return found and found.name


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        (f"{BODY}\n{RULE}", None),
        (BODY + "\n" + "é" * 7500, "size"),
        ("", "structure"),
        (BODY.removesuffix("```"), "structure"),
        (BODY.replace("# Greeting", "Greeting"), "structure"),
        (f"{BODY}\n<think>hmm", "structure"),
        (f"{BODY}\nIf unsure, say zurich.", "quotes test answers"),
        (f"{BODY}\nKnow which city lies on the lake at the foot.", "quotes test answers"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_skill_keeps_its_size_and_structure_and_quotes_no_test_example(text, broken):
    assert breach("SKILL.md", FRONT + BODY, {"text": text}) == broken


@pytest.mark.parametrize(("name", "limit"), [("find", 500), ("find/q", 200)])
def test_descriptions_have_their_limits(name, limit):
    found = [breach("t.json", json.dumps(TOOLS), {name: "x" * size}) for size in (limit, limit + 1)]
    assert found == [None, "size"]


def test_a_section_may_grow_by_a_fifth_of_the_whole_prompt_and_must_stay_in_its_place():
    source = f"# A\n{'a' * 81}\n# B\n{'b' * 10}"
    assert len(source) == 100
    found = [breach("p.md", source, {"text": text}, "B") for text in ("b" * 30, "b" * 31, "b\n# C\nc")]
    assert found == [None, "size", "structure"]


@pytest.mark.parametrize(
    ("text", "broken"),
    [("Fix {{ answer|trim }}", None), ("Fix it", "structure"), ("{{ answer }} {{ x }}", "structure")],
)
def test_a_template_keeps_its_variables(text, broken):
    assert breach("t.jinja", "Please improve {{ answer }}", {"text": text}) == broken


def test_a_rewrite_about_something_else_has_lost_its_meaning():
    rewrites = ["Welcome each visitor warmly, by their name.", "Compute the quarterly tax on imports."]
    found = [
        breach("SKILL.md", "Greet the visitor warmly by name.", {"text": t}, similarity=0.5) for t in rewrites
    ]
    assert found == [None, "meaning"]


def test_a_near_duplicate_differs_only_in_layout_and_one_word_can_be_a_real_change():
    assert gist({"text": "Greet the visitor."}) == gist({"text": "- **greet**  a visitor"})
    assert gist({"text": "Do greet them."}) != gist({"text": "Do not greet them."})


@pytest.mark.parametrize(
    "reply",
    [
        BODY,
        f"Here:\n<text>\n{BODY}\n</text>\nDone.",
        f"New text:\n```markdown\n{BODY}\n```",
        f"<text>{FRONT}{BODY}</text>",
    ],
)
def test_a_reflection_with_code_fences_is_kept_whole(reply):
    assert proposed({"text": "old"}, Reply(reply, "stop", 1, 1)) == {"text": BODY}


def test_a_reflection_that_is_cut_short_or_renames_a_tool_is_refused():
    assert isinstance(proposed({"text": "old"}, Reply("<text>Half", "length", 1, 1)), Breach)
    assert isinstance(proposed({"find": "x"}, Reply('<text name="seek">y</text>', "stop", 1, 1)), Breach)
