import json
from pathlib import Path

import pytest

from strop.evolve.search.constraints import Breach, Constraints, gist
from strop.evolve.search.proposals import proposed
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
    source = f"# A\n{'a' * 9981}\n# B\n{'b' * 10}"
    assert len(source) == 10_000
    found = [breach("p.md", source, {"text": text}, "B") for text in ("b" * 2010, "b" * 2011, "b\n# C\nc")]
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


def test_a_one_line_prompt_may_grow_to_a_page_and_adding_to_it_keeps_its_meaning():
    longer = "Answer." + " Give the quarterly tax on imports as a bare number." * 38
    assert breach("p.md", "Answer.", {"text": longer}, similarity=0.5) is None
    assert breach("p.md", "Answer.", {"text": longer * 2}) == "size"


NEW = f"{BODY}\n\n{RULE}"


@pytest.mark.parametrize("rule", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        NEW,
        json.dumps({"text": NEW}),
        json.dumps({"rule": RULE}),
        f"Sure!\n```json\n{json.dumps({'text': NEW})}\n```\nEnjoy.",
        json.dumps({"text": f"Here is my rewrite.\n\n{NEW}"}),
        f"Here:\n<text>\n{NEW}\n</text>\nDone.",
        f"<text>{FRONT}{NEW}</text>",
        f"New text:\n```markdown\n{NEW}\n```",
        f"Here is my rewrite.\n\n```\n{NEW}\n```\n\nThat should do it.\n\nBye!",
        f"Here is my rewrite.\n\n{NEW}\n\nLet me know if you want more!",
    ],
)
def test_a_proposal_is_the_text_alone_with_its_own_code_fences(reply, rule):
    assert proposed({"text": BODY}, Reply(reply, "stop", 1, 1), rule) == {"text": NEW}


def test_a_line_of_the_users_own_that_sounds_like_a_farewell_stays():
    old = "Here is what you do.\n\nLet me know is how you sign off."
    new = old.replace("\n\n", "\n\nBe brief.\n\n")
    assert proposed({"text": old}, Reply(new, "stop", 1, 1)) == {"text": new}


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ('{"rule": "Be brief. Never sa', "Answer it.\n\nBe brief."),
        ('{"text": "Answer it in a word. Never sa', "Answer it in a word."),
        ('{"text": "Reply. Never sa', None),
        ('{"rule": "Never sa', None),
        ('{"ru', None),
    ],
)
def test_a_cut_reflection_keeps_its_whole_sentences_unless_it_may_have_lost_the_end(reply, kept):
    found = proposed({"text": "Answer it."}, Reply(reply, "length", 1, 1))
    assert found == {"text": kept} if kept else found.name == "unfinished"


def test_a_reflection_may_rewrite_a_tool_and_not_rename_it():
    def reply(name):
        return Reply(json.dumps({"rewrites": [{"name": name, "text": "y"}]}), "stop", 1, 1)

    assert proposed({"find": "x", "read": "z"}, reply("find")) == {"find": "y", "read": "z"}
    assert isinstance(proposed({"find": "x"}, reply("seek")), Breach)
