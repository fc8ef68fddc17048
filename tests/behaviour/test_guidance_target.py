import pytest

from strop.errors import InputError
from strop.evolve.guidance.block import family_of, with_block
from strop.evolve.targets.guidance import PythonConstant
from strop.evolve.targets.reading import read_target

ODD = 'Say "hi", \\n \'\'\' """ {x} é 🦀\n\x1b\u2028end\n'


@pytest.mark.parametrize(
    "source",
    [
        'é = 1; RULES = "one"  # kept\nOTHER = 2\n',
        "RULES: str = r'''one\n\\two'''\nOTHER = 2",
        '\ufeffRULES = (\r\n    "one\\n"  # kept\r\n    "two"\r\n)\r\nOTHER = 2\r\n',
        'RULES = ""\nOTHER = 2\n',
    ],
)
def test_a_python_constant_takes_any_text_and_the_rest_of_the_file_stays(tmp_path, source):
    path = tmp_path / "prompts.py"
    path.write_bytes(source.encode())
    target = read_target(path, "RULES", PythonConstant)
    after, names = target.edit({"text": target.parts["text"] + ODD}).after, {}
    exec(after, names)
    assert (names["RULES"], names["OTHER"]) == (target.parts["text"] + ODD, 2)
    assert (b"# kept" in after, after[:4]) == ("# kept" in source, source.encode()[:4])


@pytest.mark.parametrize(
    ("source", "constant", "message"),
    [
        ("RULES = 'a'", None, "Name the string to patch"),
        ("RULES = 'a'", "LAWS", "does not assign LAWS"),
        ("x = 1\nRULES = f'{x}'", "RULES", "line 2: RULES must be assigned once, to a plain string"),
        ("RULES = 'a'\nRULES += 'b'", "RULES", "line 2: RULES must be assigned once"),
        ("RULES = (", "RULES", "line 1, is not valid Python"),
    ],
)
def test_a_constant_that_cannot_be_patched_is_refused(tmp_path, source, constant, message):
    (tmp_path / "prompts.py").write_text(source)
    with pytest.raises(InputError, match=message):
        read_target(tmp_path / "prompts.py", constant, PythonConstant)


def test_each_family_has_one_block_which_is_replaced_where_it_stands():
    def block(family, rule):
        return f'<execution_guidance family="{family}">\n{rule}\n</execution_guidance>'

    text = with_block(with_block("Intro", "openai", block("openai", "a")), "google", block("google", "b"))
    assert with_block(text, "openai", block("openai", "c")) == (
        f"Intro\n\n{block('openai', 'c')}\n\n{block('google', 'b')}\n"
    )


def test_a_models_name_gives_its_family():
    names = ["gpt-oss:20b", "o3-mini", "claude-x", "gemma3", "MiniMax-M2", "qwen3-GPTQ"]
    assert list(map(family_of, names)) == ["openai", "openai", "anthropic", "google", "minimax", "other"]
