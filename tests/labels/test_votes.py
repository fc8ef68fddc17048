"""Labels mean what people meant, and an import can be taken back."""

import os

import pytest

from benchmarks.importing.logs import LOGS, Chat
from strop.conversations import Output, Prompt, Record, logged, save
from strop.conversations.texts import examples
from strop.labels.extraction import extract

THUMBS, SCORES, RATED = "prompt,output,thumb", "prompt,output,score", "prompt,output,thumb,rater"
TABLES = (
    "prompts",
    "outputs",
    "ratings",
    "pairs",
    "checks",
    "conversations",
    "messages",
    "responses",
    "feedback",
)


@pytest.fixture
def bring(strop, tmp_path):
    """Writes a file's lines, if any are given, and imports it."""

    def run(name, *lines, options=()):
        if lines:
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        return strop("import", name, "--json", *options)

    return run


def targets(store):
    labels = extract(store)
    return {
        prompt: target
        for (prompt, _), target in zip(examples(store, labels["first"]), labels["target"], strict=True)
    }


def everything(store):
    return {table: sorted(map(repr, store.query(f"select * from {table}"))) for table in TABLES}


def test_scores_from_several_files_share_one_scale(store, bring):
    bring("fives.csv", SCORES, "five,ok,5")
    assert targets(store) == {"five": 1}
    bring("monday.csv", SCORES, "four,ok,4", "five again,ok,5")
    bring("tuesday.csv", SCORES, "one,bad,1", "two,bad,2")
    bring("ones.csv", SCORES, "one again,bad,1")
    assert targets(store) == {"one": 0, "one again": 0, "two": 0.25, "four": 0.75, "five": 1, "five again": 1}


@pytest.mark.parametrize(("low", "high", "scale"), [(25, 100, "0..100"), (0.25, 1, "0..1")])
def test_a_clashing_scale_is_asked_about_and_then_converted(store, bring, low, high, scale):
    bring("stars.csv", SCORES, "stars,ok,4")
    asked = bring("other.csv", SCORES, f"low,bad,{low}", f"high,ok,{high}")
    assert asked.code == 2 and f"--scale={scale}" in asked.err and "1 to 5" in asked.err
    assert targets(store) == {"stars": 0.75}

    assert bring("other.csv", options=[f"--scale={scale}"]).json["imported"] == 2
    assert bring("other.csv", options=[f"--scale={scale}"]).json["imported"] == 0
    assert targets(store) == {"stars": 0.75, "low": 0.25, "high": 1}


def test_a_stated_scale_may_run_backwards_and_a_score_beyond_it_is_set_aside(store, bring):
    result = bring("r.csv", SCORES, "best,a,-3", "worst,b,3", "slip,c,33", options=["--scale", "3..-3"])
    assert result.json["reasons"] == ["r.csv, row 4: the score 33 is not from 3 to -3"]
    assert targets(store) == {"best": 1, "worst": 0}


def test_a_conversations_score_is_on_the_scale_of_its_whole_file(store, bring, monkeypatch):
    monkeypatch.setattr("strop.labels.importing.BATCH_ENTRIES", 1)
    bring("r.csv", f"{SCORES},user_id", "four,a,4,ann", "ten,b,10,bo")
    assert sorted(each.feedback[0].outcome for each in logged(store)) == pytest.approx([1 / 3, 1])


@pytest.mark.parametrize("more", ["", ",2026-03-02"])
def test_each_row_is_a_vote_and_a_file_that_grew_adds_only_its_new_rows(store, bring, more):
    rows = [
        THUMBS + ",timestamp" * bool(more),
        *[f"Hours?,9 to 5.,up{more}"] * 98,
        f"Hours?,9 to 5.,down{more}",
    ]
    assert bring("votes.csv", *rows).json["imported"] == 99
    assert bring("copy.csv", *rows).json["imported"] == 0
    assert bring("votes.csv", *rows, rows[1]).json["imported"] == 1
    assert store.query("select count(*), avg(value) from ratings") == [{"count": 100, "avg": 0.99}]


def test_equal_votes_in_two_files_both_count_where_their_ids_differ(store, bring):
    bring("monday.csv", f"{THUMBS},id", "Hours?,9 to 5.,up,a1")
    bring("tuesday.csv", f"{THUMBS},id", "Hours?,9 to 5.,up,b1", "Hours?,9 to 5.,up,a1")
    assert len(store.query("select 1 from ratings")) == 2


@pytest.mark.parametrize(("column", "cell"), [("", ""), (",id", ",{}"), (",user_id", ",u{}")])
def test_a_vote_that_an_earlier_release_stored_is_not_added_again(store, bring, column, cell):
    save(store, [Record(Prompt("Hours?"), (Output("9 to 5.", thumb=True),), source="votes.csv")])
    rows = [THUMBS + column, *("Hours?,9 to 5.,up" + cell.format(n) for n in range(3))]
    assert [bring("votes.csv", *rows).json["imported"] for _ in range(2)] == [2, 0]
    assert len(store.query("select 1 from ratings")) == 3


def test_a_raters_later_vote_outlasts_an_older_file(store, bring):
    bring("jan.csv", RATED, "Q,A,up,ann")
    bring("feb.csv", RATED, "Q,A,down,ann")
    assert bring("jan.csv").json["imported"] == 0
    bring("jan copy.csv", RATED, "Q,A,up,ann")
    bring("jan.csv", RATED, "Q,A,up,ann", "R,A,up,ann")
    assert targets(store) == {"Q": 0, "R": 1}


def test_an_edit_of_the_same_file_is_a_later_vote_even_back_to_the_first(store, bring):
    for thumb, target in (("up", 1), ("down", 0), ("up", 1)):
        bring("sheet.csv", RATED, f"Q,A,{thumb},ann")
        assert targets(store) == {"Q": target}


def test_where_rows_have_times_those_say_which_vote_is_later(store, bring):
    bring("new.csv", f"{RATED},time", "Q,A,down,ann,2026-03-01", "Q,A,up,ann,2026-02-01")
    bring("old.csv", f"{RATED},time", "Q,A,up,ann,2026-01-01")
    assert targets(store) == {"Q": 0}


def test_an_old_file_does_not_undo_a_change_that_an_earlier_release_stored(store, bring, tmp_path):
    for up, source in ((True, "jan.csv"), (False, "feb.csv")):
        save(store, [Record(Prompt("Q"), (Output("A", thumb=up),), rater="ann", source=source)])
    (tmp_path / "jan.csv").write_text(f"{RATED}\nQ,A,up,ann\n")
    os.utime(tmp_path / "jan.csv", (1e9, 1e9))
    bring("jan.csv")
    assert targets(store) == {"Q": 0}


def test_an_import_that_fails_leaves_nothing_not_even_splits(store, strop, tmp_path):
    (tmp_path / "good.csv").write_text(f"{THUMBS},group\nQ,A,up,g\n")
    (tmp_path / "bad.csv").write_text(f'{SCORES}\nR,B,"1,234"\n')
    log = LOGS["LiteLLM"].write(tmp_path, [talk({})])
    assert strop("import", log, "good.csv", "bad.csv").code == 2
    assert [
        table for table in (*TABLES, "splits", "askings", "imports") if store.query(f"select 1 from {table}")
    ] == []


def test_undo_leaves_the_store_as_it_was_before(store, strop, bring):
    header = f"{RATED},elo,checks"
    bring("jan.csv", header, "Q,A,up,ann,800,max_words=3", "R,A,up,,,")
    before = everything(store)
    later = bring(
        "feb.csv", header, "Q,A,down,ann,900,max_words=9", "Q,B,up,bo,,", "R,A,up,,,", "S,A,,,,json"
    )

    undone = strop("import", "--undo", later.json["id"], "--json").json

    assert (undone["labels"], undone["restored"]) == (1, 1)
    assert everything(store) == before
    again = strop("import", "--undo", later.json["id"])
    assert again.code == 2 and "jan.csv" in again.err
    assert bring("feb.csv").json["imported"] == 3


def test_undo_keeps_what_a_later_import_or_a_reviewer_also_has(store, strop, bring):
    first = bring("a.csv", THUMBS, "only here,A,up", "in both,A,up", "reviewed,A,up", "unrated,A,").json
    second = bring("b.csv", THUMBS, "in both,A,up", "only there,A,down", "unrated,A,").json
    save(store, [Record(Prompt("reviewed"), (Output("A", thumb=False),), rater="ann", source="review")])

    strop("import", "--undo", first["id"])
    assert targets(store) == {"in both": 1, "only there": 0, "reviewed": 0}
    assert len(store.query("select 1 from outputs")) == 4

    strop("import", "--undo", second["id"])
    assert store.query("select text from prompts") == [{"text": "reviewed"}]


def talk(thumbs, turns=2):
    said = [("system", "Be brief."), ("user", "Name a metal."), ("assistant", "Tin."), ("user", "Another?")]
    said = [*said, ("assistant", "Granite.")][: 1 + 2 * turns]
    return Chat("c1", [{"role": role, "content": text} for role, text in said], thumbs)


def test_a_later_export_adds_its_turns_and_thumbs_and_either_can_be_taken_back(store, strop, tmp_path):
    def week(chat):
        return strop("import", LOGS["Open WebUI chats"].write(tmp_path, [chat]), "--json").json

    def heard():
        return {each.output.text: [f.outcome for f in each.feedback] for each in logged(store)}

    first = week(talk({}, turns=1))
    thumbed = week(talk({2: True}, turns=1))
    assert (thumbed["imported"], heard()) == (1, {"Tin.": [1]})
    strop("import", "--undo", thumbed["id"])
    assert (heard(), targets(store)) == ({"Tin.": []}, {})

    grown = week(talk({2: True, 4: False}))
    strop("import", "--undo", first["id"])
    assert heard() == {"Tin.": [1], "Granite.": [0]}
    strop("import", "--undo", grown["id"])
    assert not any(everything(store).values())
