import pytest

from strop.llm.system_text import swapped

ASKED = {"role": "user", "content": "Be brief."}


@pytest.mark.parametrize(
    ("sent", "old", "new", "wanted"),
    [
        ("Monday.\nBe brief.\n[1] Tents.", "Be brief.", r"Cite \1.", "Monday.\nCite \\1.\n[1] Tents."),
        ("Be\r\nbrief. [1] Tents.", "Be\nbrief.", "Cite.", "Cite. [1] Tents."),
        (
            "Today is Monday. Use:\n[1] {x}",
            "Today is {day}. Use:\n{{ passages }}",
            "{{passages}}\nCite these, on {day}.",
            "[1] {x}\nCite these, on Monday.",
        ),
        ([{"type": "text", "text": "Be brief."}], "Be brief.", "Cite.", [{"type": "text", "text": "Cite."}]),
    ],
)
def test_only_the_old_instructions_are_replaced(sent, old, new, wanted):
    messages = [{"role": "system", "content": sent}, ASKED]

    assert swapped(messages, old, new) == [{"role": "system", "content": wanted}, ASKED]


@pytest.mark.parametrize("old", ["Be brief.", "", "{all}"])
def test_a_request_whose_system_text_lacks_them_is_not_changed(old):
    assert swapped([{"role": "system", "content": "Cite."}, ASKED], old, "New.") is None
