from datetime import UTC, datetime, timedelta

import pytest

from strop.conversations import (
    Assignment,
    Conversation,
    Opinion,
    Response,
    save_conversations,
    search,
    trends,
)
from strop.conversations.search import Filter

DAY = datetime(2026, 3, 1, tzinfo=UTC)
SAID = {
    "a": ("Can I return the tent?", {"feedback": (Opinion("rating", 0, "It lied about O'Brien"),)}),
    "b": (
        "The tent was returned",
        {"feedback": (Opinion("rating", 1), Opinion("score", 0.9, origin="checks"))},
    ),
    "c": ("帐篷多少钱", {"turn": Assignment("c", {"system": 2}, {}), "sharpening": "improved"}),
    "d": ("100% of a\\b & c:* 🙂", {"feedback": (Opinion("score", 0.2, origin="checks"),)}),
    "e": ("A stove, please", {"feedback": (Opinion("correction", 0, correction="No.", review="picked"),)}),
}
FOUND = [
    (Filter(), "edcba"),
    (Filter("TENT return"), "ba"),
    (Filter('"return the tent"'), "a"),
    (Filter("tent stove"), ""),
    (Filter("ent"), ""),
    (Filter("o'brien"), "a"),
    (Filter("多少"), "c"),
    (Filter("少多"), ""),
    (Filter("a\\b & c:*"), "d"),
    (Filter("🙂"), "d"),
    (Filter("user-c"), "c"),
    (Filter("id-d"), "d"),
    (Filter(feedback="down"), "ea"),
    (Filter("tent", feedback="up"), "b"),
    (Filter(feedback="comment"), "a"),
    (Filter(feedback="correction"), "e"),
    (Filter(feedback="none"), "dc"),
    (Filter(score="low"), "d"),
    (Filter(score="high"), "b"),
    (Filter(version=("system", 2)), "c"),
    (Filter(version=("system", 1)), ""),
    (Filter(improved=True), "c"),
    (Filter("sure", since=DAY + timedelta(1), until=DAY + timedelta(3)), "cb"),
]


@pytest.fixture
def filled(store):
    for mark, goal in {"id": store, "other": store.changed(goal="another")}.items():
        conversations = [
            Conversation(
                ({"role": "user", "content": text}, {"role": "assistant", "content": "Sure."}),
                (Response(1, f"{mark}-{name}", DAY + timedelta(day), **rest),),
                name,
                f"user-{name}",
            )
            for day, (name, (text, rest)) in enumerate(SAID.items())
        ]
        save_conversations(goal, conversations, source="served")
    return store


def test_a_filter_finds_the_same_pages_whether_its_matches_are_rare_recent_or_old(filled, monkeypatch):
    def names(wanted):
        found = search.find(filled, wanted, "your application", 2)
        while found and (
            more := search.find(filled, wanted, "your application", 2, (found[-1].at, found[-1].id))
        ):
            found += more
        return "".join(each.name for each in found)

    for few, latest in [(100, 100), (0, 100), (0, 1)]:
        monkeypatch.setattr(search, "FEW", few)
        monkeypatch.setattr(search, "LATEST", latest)
        assert [(wanted, names(wanted)) for wanted, _ in FOUND] == FOUND


def test_the_days_figures_leave_out_what_a_reviewer_picked_and_other_goals(filled):
    midnights = [DAY + timedelta(day) for day in range(6)]

    heard = trends.feedback_by_day(filled, midnights)
    scored = trends.scores_by_day(filled, midnights, trends.scorer_in_use(filled))

    assert [(row["day"], row["outcomes"]) for row in heard] == [(0, [0]), (1, [1])]
    assert [(row["day"], row["outcomes"]) for row in scored] == [(1, [0.9]), (3, [0.2])]
