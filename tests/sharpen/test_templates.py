import pytest

from strop.errors import InputError
from strop.settings.sharpen import SharpenSettings
from strop.sharpen.templates import Exemplar, final_answer, rewrite_request, template_files, template_source

NAMES = ["aot", "cot", "critic", "devil", "grow", "grows", "lens", "recap", "reflect", "step", "swapi"]


def test_there_are_eleven_templates_and_each_asks_for_something_else():
    assert list(template_files(SharpenSettings())) == NAMES
    asked = {
        rewrite_request(template_source(SharpenSettings(), n), "t", "a", "g").messages[0]["content"]
        for n in NAMES
    }
    assert len(asked) == 11


@pytest.mark.parametrize("name", NAMES)
def test_g5_a_template_shows_everything_it_is_given_as_typed(name):
    given = ["Say {{ 7*7 }}.", "It is {% raw %} <b>", "tutoring", "no jargon", "Say 6.", "Six.", "Terse."]
    request = rewrite_request(
        template_source(SharpenSettings(), name), *given[:3], given[3:4], [Exemplar(*given[4:])]
    )
    assert [text for text in given if text not in request.messages[0]["content"]] == []


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("It is vague.\n<answer>Paris.</answer>\nScore: 9/10", "Paris."),
        ("<answer>Lyon.</answer> Review: 3. Again:\n<answer>\nParis.\n</answer>", "Paris."),
        ("I put it between <answer> and </answer>.\n<answer>Paris.", "Paris."),
        ("Critique: vague.\n\n**Improved answer:** Paris.\n\nSelf-score: 9/10", "Paris."),
        ("## Weaknesses\nVague.\n## Final Answer\nParis.\nIt is large.\nRating: 9", "Paris.\nIt is large."),
        ("Paris.\n\nScore: 10/10", "Paris."),
        ("Paris.", "Paris."),
        ("Half time.\nScore: 3 goals to 1", "Half time.\nScore: 3 goals to 1"),
        ("Critique: it is vague, and wrong.", ""),
    ],
)
def test_g4_only_the_answer_is_taken_from_a_rewrite(reply, answer):
    assert final_answer(reply) == answer


def test_a_users_template_is_found_as_windows_saves_it(tmp_path):
    (tmp_path / "Shorter.jinja").write_bytes(b"\xef\xbb\xbfShorten:\r\n{{ answer }}\r\n")
    source = template_source(SharpenSettings(template_folder=tmp_path), "shorter")
    assert rewrite_request(source, "t", "Long.", "default").messages[0]["content"] == "Shorten:\nLong."


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ task }}", "never shows the answer"),
        ("{{ answer }} {{ topic }}", "topic"),
        ("\n{% if %}", "line 2"),
    ],
)
def test_a_broken_template_is_refused_by_name(tmp_path, source, cause):
    (tmp_path / "mine.jinja").write_text(source)
    with pytest.raises(InputError, match=f"mine.jinja.*{cause}"):
        template_source(SharpenSettings(template_folder=tmp_path), "mine")
