import json
from pathlib import Path

import pytest

from benchmarks.workspace import data
from strop.errors import InputError
from strop.evolve.targets.reading import parse_target, read_target
from tests.evolve.scripts import BODY, FRONT

PROMPT = "# Role\nYou help.\n\n## Tone\nBe kind.\n```\n# Tone\n```\n### Detail\nVery.\n\n"
PROMPT += "## Limits\n<rules>\nNo lies.\n</rules>\n"


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_skill_keeps_its_front_matter_and_line_endings_byte_for_byte(mark, newline):
    source = mark + f"{FRONT}\n{BODY}\n".replace("\n", newline)
    target = parse_target(Path("greeter/SKILL.md"), source)
    assert target.parts == {"text": BODY}
    assert target.written(target.parts) == source
    assert target.written({"text": "a\nb"}) == mark + f"{FRONT}\na\nb\n".replace("\n", newline)


def test_published_skills_round_trip_unchanged():
    try:
        paths = sorted(data("skills").glob("*/SKILL.md"))
    except SystemExit:
        pytest.skip("The public skills are not in BENCH_DATA.")
    assert len(paths) == 3
    for path in paths:
        target = read_target(path)
        # Out and back in, so that the splice really runs.
        emptied = parse_target(path, target.written({"text": "x"}))
        assert emptied.written(target.parts).encode() == path.read_bytes()
        assert "description:" not in target.parts["text"]


@pytest.mark.parametrize(
    ("section", "text"), [("tone", "Be kind.\n```\n# Tone\n```\n### Detail\nVery."), ("<rules>", "No lies.")]
)
def test_a_section_is_a_heading_or_a_tag_and_the_model_reads_the_whole_prompt(section, text):
    target = parse_target(Path("system.md"), PROMPT, section)
    assert target.parts == {"text": text}
    assert target.text({"text": "New."}) == PROMPT.replace(text, "New.").strip()


def test_an_unknown_section_lists_the_real_ones():
    with pytest.raises(
        InputError, match=r"no sections named Style\. It has: Role, Tone, Detail, Limits, rules"
    ):
        parse_target(Path("system.md"), PROMPT, "Style")


def test_only_descriptions_change_in_a_file_of_tools():
    schema = {"type": "object", "properties": {"description": {"type": "string", "description": "Café 🙂"}}}
    tools = [
        {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": schema}}
    ]
    source = "\ufeff" + json.dumps(tools, indent="\t")
    target = parse_target(Path("tools.json"), source)
    assert target.parts == {"find": "Finds.", "find/description": "Café 🙂"}
    changed = target.parts | {"find": 'Finds "it".\n'}
    assert target.written(changed) == source.replace('"Finds."', r'"Finds \"it\".\n"')
    assert target.tools(target.parts) == tuple(tools)


def test_mcp_tools_in_yaml_keep_their_comments():
    source = "tools:\n  - name: find  # main\n    description: >\n      Finds\n      things.\n    inputSchema: {}\n"
    target = parse_target(Path("tools.yaml"), source)
    assert target.parts == {"find": "Finds things."}
    assert target.written({"find": "a: b"}) == source.replace(">\n      Finds\n      things.", '"a: b"')


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("SKILL.md", FRONT.encode(), "no text to evolve"),
        ("a.md", "é".encode("latin-1"), "not UTF-8"),
        ("a.md", b"x" * 90_000, "the limit"),
        ("t.json", b"[{", "not a valid file of tools"),
        ("t.json", b'{"theme": "dark"}', "holds no list of tools"),
        (
            "t.json",
            b'[{"name": "a", "description": "x"}, {"name": "a"}]',
            "tool 2: it needs a name of its own",
        ),
        ("t.jinja", b"{% if %}", "line 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_evolved_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_target(tmp_path / name)
