import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from strop.behaviour.cases import load_cases
from strop.mining import archive, miner
from strop_flows.orchestration import orchestrated
from tests.mining.chats import BROKEN, FINE, agent, call, user, write_chats


def names(result):
    return [failure["transcript"] for failure in result["failures"]]


@pytest.fixture
def hermes(tmp_path):
    home = tmp_path / "hermes"
    (home / "logs").mkdir(parents=True)
    calls = json.dumps(call("terminal", "", command="ls")[0]["tool_calls"])
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.executescript(
            """pragma journal_mode = wal;
               create table sessions (id text); insert into sessions values ('one'), ('two');
               create table messages (id integer primary key, session_id, role, content, tool_calls,
                                      tool_call_id, active)"""
        )
        database.executemany(
            "insert into messages values (null, ?, ?, ?, ?, ?, ?)",
            [
                ("one", "user", "List it", None, None, 1),
                ("one", "assistant", "Rewound", None, None, 0),
                ("one", "assistant", None, calls, None, 1),
                ("one", "tool", '{"output": "no such file", "exit_code": 2}', None, "c", 1),
                ("one", "assistant", "Listed.", None, None, 1),
                ("two", "user", "Hello", None, None, 1),
                ("two", "assistant", "Hi.", None, None, 1),
            ],
        )
    return home


def test_hermes_is_read_twice_without_doubles_changes_or_rewound_rows(strop, store, hermes):
    before = (hermes / "state.db").read_bytes()
    first, second = strop("mine", hermes, "--json").json, strop("mine", hermes / "state.db", "--json").json
    assert [(run["transcripts"], run["new"], names(run)) for run in (first, second)] == [
        (2, 2, ["one"]),
        (2, 0, ["one"]),
    ]
    one = archive.stored(store)[0].transcript
    assert [turn.text for turn in one.turns] == ["List it", "", "Listed."]
    assert [(c.name, c.arguments, c.exit_code) for c in one.calls] == [("terminal", {"command": "ls"}, 2)]
    assert (hermes / "state.db").read_bytes() == before


def test_the_owners_agents_are_mined_with_an_applications_traffic_only_once_named(
    strop, store, hermes, monkeypatch
):
    monkeypatch.setattr(miner, "USUAL_PLACES", [hermes / "state.db"])
    assert strop("mine", "--goal", "agents", "--json").json["transcripts"] == 2
    Path("log.jsonl").write_text(json.dumps({"messages": [user("Is it dry?"), agent("Yes.")]}))
    strop("import", "log.jsonl")
    assert strop("mine", "--json").json["transcripts"] == 0
    strop("mine", hermes)
    assert strop("mine", "--json").json["transcripts"] == 2


def test_a_conversation_that_grows_or_logs_an_error_replaces_itself(strop, store, hermes):
    strop("mine", hermes)
    (hermes / "logs" / "errors.log").write_text(
        "2026-01-01 10:00:00,123 WARNING [one] agent: slow\n2026-01-01 10:00:01,123 ERROR [two] agent: HTTP 401\n"
    )
    result = strop("mine", hermes, "--json").json
    assert (result["new"], len(archive.stored(store))) == (1, 2)
    assert [(f["transcript"], f["category"], f["quote"]) for f in result["failures"]][1:] == [
        ("two", "auth_state", "agent: HTTP 401")
    ]


def test_an_empty_folder_says_0_found_and_where_it_looked(strop, tmp_path):
    (tmp_path / "empty").mkdir()
    result = strop("mine", tmp_path / "empty")
    assert (result.code, result.out) == (0, f"Transcripts: 0 found in {tmp_path / 'empty'}.\n")


def test_a_stray_file_is_set_aside_in_a_folder_and_refused_when_named(strop, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    write_chats(logs / "chats.jsonl", {"bad": BROKEN})
    (logs / "settings.json").write_text('{"theme": "dark"}')
    result = strop("mine", logs, "--json").json
    assert (names(result), [entry["source"] for entry in result["set_aside"]]) == (
        ["bad"],
        [str(logs / "settings.json")],
    )
    assert strop("mine", logs / "settings.json").code == strop("mine", logs / "missing").code == 2


def test_secrets_reach_neither_the_store_nor_the_judge_nor_the_report(llm, strop, store, tmp_path):
    token, key = "ghp_" + "a1B2" * 9, "-----BEGIN PRIVATE KEY-----\nMIIEvQsecret\n-----END PRIVATE KEY-----"
    messages = [user(f"Push task-management-system with {token}"), agent("Pushed."), user("That's wrong.")]
    messages += [
        *call("git", f"Error: {key}", url="https://me:hunter2@host/x", password="opensesame"),
        agent("No."),
    ]
    llm.script = lambda call: "Verdict: failure"
    result = strop(
        "mine", write_chats(tmp_path / "chats.jsonl", {"a": messages}), "--no-check", "--json"
    ).json
    tables = store.query("select t::text from transcripts t union all select p::text from prompts p")
    files = [Path(result[name]).read_text() for name in ("report", "drafts")]
    for place in (str(tables), llm.calls[0].text, json.dumps(result), *files):
        assert "task-management-system" in place
        assert not any(secret in place for secret in (token, "hunter2", "MIIEvQ", "opensesame"))


def test_the_judge_explains_a_failure_once_and_cannot_invent_its_quote(llm, strop, tmp_path, monkeypatch):
    def judge(call):
        if "milk" in call.last:
            return "**Verdict:** failure\nCategory: verification\nRoot cause: Haste.\nQuote: never said"
        return "Verdict: success" if "plan" in call.last else "Hard to say."

    llm.script = judge
    monkeypatch.setenv("STROP_MINING__CHECK", "false")
    path = write_chats(
        tmp_path / "c.jsonl", {"fine": FINE, "broken": BROKEN, "odd": [user("Hi"), agent("Hi")]}
    )
    result = strop("mine", path, "--json").json
    (failure,) = result["failures"]
    assert (failure["transcript"], failure["category"], failure["root_cause"]) == (
        "fine",
        "verification",
        "Haste.",
    )
    assert failure["quote"] == "assistant: It says milk."
    assert (result["judged"], result["unreadable_verdicts"]) == (2, 1)
    assert names(strop("mine", path, "--json").json) == ["fine"]
    assert len(llm.calls) == 4


def test_the_report_clusters_failures_keeps_text_as_text_and_overwrites_nothing(strop, tmp_path):
    chats = {
        f"t{n}": [
            user(f"<img src=x> [[Note]] {n}"),
            *call("get", f"Error: order {n}7 not found"),
            agent("Hm."),
        ]
        for n in range(3)
    }
    path, vault = write_chats(tmp_path / "c.jsonl", chats | {"other": BROKEN}), tmp_path / "my vault"
    result = strop("mine", path, "--folder", vault, "--json").json
    assert [cluster["transcripts"] for cluster in result["clusters"]] == [["t0", "t1", "t2"], ["other"]]
    report = vault / f"strop-failures-{date.today()}.md"
    assert r"- **Task:** \<img src\=x\> \[\[Note\]\] 0" in report.read_text()
    assert strop("mine", path, "--folder", vault, "--json").json["report"] == str(report)
    report.write_text("my notes")
    assert strop("mine", path, "--folder", vault, "--json").json["report"].endswith("-2.md")
    assert report.read_text() == "my notes"


def test_drafted_cases_load_in_bench(strop, tmp_path):
    drafts = strop("mine", write_chats(tmp_path / "c.jsonl", {"a": BROKEN, "b": FINE}), "--json").json[
        "drafts"
    ]
    case, fine = load_cases(Path(drafts))
    assert (fine.category, fine.validator.arguments) == ("regression", {"path": ["notes"]})
    assert (case.prompt, case.category, case.validator.type) == ("Show my plan.", "path_accuracy", "rubric")
    assert strop("bench", "--benchmarks", drafts, "--list", "--json").json["cases"] == 2


def test_a_correction_is_stored_as_one_pair(strop, store, tmp_path):
    messages = [user("Capital of Australia?"), agent("Sydney."), user("That's wrong."), agent("Canberra.")]
    path = write_chats(tmp_path / "c.jsonl", {"a": messages})
    assert [strop("mine", path, "--json").json["pairs"] for _ in range(2)] == [1, 0]
    winner = "select text from pairs join outputs o on o.id = case preferred when 'a' then output_a else output_b end"
    assert store.query(winner) == [{"text": "Canberra."}]


def test_search_finds_a_phrase_by_its_words_and_by_its_meaning(strop, tmp_path):
    asks = {
        "words": "I WANT A REFUND today",
        "meaning": "Give me my money back.",
        "neither": "Is it raining?",
    }
    path = write_chats(
        tmp_path / "c.jsonl", {name: [user(text), agent("Noted.")] for name, text in asks.items()}
    )
    assert names(strop("mine", path, "--search", "I want a refund", "--json").json) == ["words", "meaning"]


def test_outcomes_teach_a_ranker_a_failure_that_no_signal_sees(strop, tmp_path):
    def chat(n):
        return [
            user(f"Handle ticket {n}."),
            *call("archive" if n % 2 else "resolve", "ok"),
            agent("Handled."),
        ]

    path = write_chats(tmp_path / "known.jsonl", {str(n): chat(n) for n in range(40)})
    (tmp_path / "outcomes.csv").write_text("id,success\n" + "".join(f"{n},{n % 2 == 0}\n" for n in range(40)))
    learned = strop("mine", path, "--outcomes", tmp_path / "outcomes.csv", "--json").json["learned"]
    assert (learned["signals"]["recall"]["mean"], learned["kept"]) == (0, True)
    assert learned["ranker"]["recall"]["mean"] >= 0.9
    later = write_chats(tmp_path / "new.jsonl", {"fails": chat(51), "works": chat(52)})
    assert names(strop("mine", later, "--json").json) == ["fails"]


def test_too_few_or_unclear_outcomes_are_refused(strop, tmp_path):
    path, outcomes = write_chats(tmp_path / "c.jsonl", {"a": BROKEN}), tmp_path / "outcomes.jsonl"
    outcomes.write_text('{"id": "a", "success": false}\n')
    assert "needs 10 of each" in strop("mine", path, "--outcomes", outcomes).err
    outcomes.write_text('{"id": "a", "success": "partly"}\n')
    assert "outcomes.jsonl, row 1" in strop("mine", path, "--outcomes", outcomes).err


def test_the_daily_flow_mines_only_the_configured_paths(prefect_server, store, tmp_path, monkeypatch):
    from strop_flows.mining import mining_flow

    path = write_chats(tmp_path / "c.jsonl", {"a": BROKEN, "b": FINE})
    with orchestrated(store.settings):
        assert mining_flow() is None
        monkeypatch.setenv("STROP_MINING__PATHS", json.dumps([str(path)]))
        assert mining_flow() == 1
