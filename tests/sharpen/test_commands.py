import json
import subprocess
import sys
import threading

import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.labels.extraction import extract
from strop.sharpen.tasks import stored_tasks
from tests.llm.test_client import eventually
from tests.reward.toy import toy_example, toy_records, train_champion
from tests.scripted_llm import Say


@pytest.fixture(autouse=True)
def untraced(llm, monkeypatch):
    monkeypatch.setenv("STROP_SHARPEN__TRACE", "false")


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_champion_picks_a_rewrite_which_is_stored_and_never_becomes_a_label(llm, store, strop, monkeypatch):
    monkeypatch.setenv("STROP_SHARPEN__TRACE", "true")
    version, labels = train_champion(store), len(extract(store))
    prompt, good, bad = toy_example(999)
    llm.script = lambda call: f"Rude.\n<answer>{good}</answer>" if "Current answer" in call.last else bad
    found = strop("sharpen", prompt, "--output", bad, "--json").json
    assert (found["output"], found["improved"], found["selector"]) == (good, True, "reward")
    (row,) = store.query("select * from sharpening_results where winner = 'candidate'")
    assert (row["template"], row["model"], row["original"], row["candidate"]) == (
        "critic",
        "scripted",
        bad,
        good,
    )
    assert row["difference"] == row["candidate_score"] - row["original_score"] > 0
    assert row["versions"]["reward"] == version
    assert store.query("select text from outputs where source = 'critic'") == [{"text": good}]
    assert len(extract(store)) == labels
    assert len(store.query("select 1 from strop_mlflow.spans")) == 1 + len(llm.calls)

    calls = len(llm.calls)
    assert strop("sharpen", prompt, "--output", bad, "--output", good, "--json").json["output"] == good
    assert len(llm.calls) == calls


def test_g3_best_of_8_makes_eight_distinct_requests_and_a_rerun_replays_them(llm, store, strop, monkeypatch):
    monkeypatch.setenv("STROP_SHARPEN__SKIP_IF_COMPLETED", "false")
    llm.script = lambda call: f"answer {call.seed}"
    first, second = (strop("sharpen", "Count.", "--samples", 8, "--json").json for _ in range(2))
    assert sorted(call.seed for call in llm.calls) == list(range(8))
    assert first == second
    assert len(store.query("select * from sharpenings")) == 1


def test_explain_shows_prompts_scores_and_the_reason(llm, strop):
    llm.script = lambda call: "Too long. <answer>[b]Hi</answer>"
    shown = strop(
        "sharpen", "Greet.", "--output=- Hello to you", "--check=max_words=2", "--template=devil", "--explain"
    )
    for text in (
        "> Current answer:",
        "given; score 0.00",
        "score 1.00",
        "Too long.",
        "[b]Hi",
        "beat the original",
    ):
        assert text in shown.out


def test_the_settings_decide_what_is_stored(llm, store, strop, monkeypatch):
    arguments = ("--output", "Hello to you", "--check", "max_words=1", "--template", "critic")
    for name, value in {"LOG_RESULTS": "false", "SAVE_IMPROVED": "false", "REPLAY": "false"}.items():
        monkeypatch.setenv(f"STROP_SHARPEN__{name}", value)
    assert strop("sharpen", "Greet.", *arguments, "--json").json["improved"]
    assert store.query("select id from prompts union all select key from replies") == []
    monkeypatch.setenv("STROP_SHARPEN__LOG_RESULTS", "true")
    monkeypatch.setenv("STROP_SHARPEN__SAVE_CONTEXT", "true")
    strop("sharpen", "Greet.", *arguments)
    assert store.query("select sent from candidates where position = 1") == [{"sent": llm.calls[-1].messages}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Give one of"),
        ((" ",), "the prompt is empty"),
        (("Hi", "--template", "magic"), "no template magic"),
        (("Hi", "--by", "checks"), "has no checks"),
        (("Hi", "--mode", "compare_mrq"), "at least two"),
        (("--agent", "nobody"), "no stored prompts of the agent nobody"),
        (("Cut",), "Raise chat.max_tokens"),
    ],
)
def test_what_cannot_be_sharpened_gets_one_message(llm, strop, arguments, cause):
    llm.script = lambda call: Say("<think>hmm", finish="length")
    result = strop("sharpen", *arguments)
    assert (result.code, result.out, cause in result.err) == (2, "", True)


def test_an_agents_stored_prompts_are_sharpened_from_their_best_output(llm, store, strop):
    outputs = (Output("low", elo=900), Output("high", elo=1100))
    save(store, [Record(Prompt("Mine", agent="poet"), outputs), Record(Prompt("Other"), outputs)])
    (row,) = lines(strop("sharpen", "--agent", "poet", "--json").out)
    assert (row["prompt"], row["candidates"][0]["text"]) == ("Mine", "high")


def test_a_killed_batch_resumes_without_repeating_finished_calls(llm, store, strop, tmp_path):
    file = write(tmp_path / "prompts.jsonl", [{"prompt": f"Prompt {i}"} for i in range(20)])
    answers, answered = threading.Semaphore(25), []

    def script(call):
        if not answers.acquire(blocking=False):
            return Say(seconds=60)
        answered.append((call.last, call.seed))
        return f"{call.last} {call.seed}"

    llm.script = script
    arguments = ["sharpen", "--file", str(file), "--samples", "2", "--json"]
    with subprocess.Popen([sys.executable, "-m", "strop_flows.cli", *arguments]) as batch:
        try:
            eventually(lambda: len(store.query("select key from replies")) == 25)
        finally:
            batch.kill()
    answers.release(100)
    assert [row["output"] for row in lines(strop(*arguments).out)] == [f"Prompt {i} 0" for i in range(20)]
    assert len(answered) == len(set(answered)) == 40


def test_similar_answers_come_from_training_prompts_and_are_not_kept_in_the_context(
    llm, store, strop, monkeypatch
):
    monkeypatch.setenv("STROP_SHARPEN__SIMILAR", "2")
    monkeypatch.setenv("STROP_SHARPEN__SAVE_CONTEXT", "true")
    save(store, toy_records(40))
    training, test = stored_tasks(store, "train"), stored_tasks(store, "test")
    for asked in (test[0], training[0]):
        strop("sharpen", asked.prompt.text, "--output", "Hm.", "--template", "critic")
        shown = [
            line.partition(": ")[2] for line in llm.calls[-1].last.splitlines() if "A similar task" in line
        ]
        assert len(shown) == 2
        assert set(shown) <= {task.prompt.text for task in training} - {asked.prompt.text}
        assert "Preferred in 100% of 1 labels by people." in llm.calls[-1].last
    strop("sharpen", training[0].prompt.text + " Thanks.", "--output", "Hm.", "--template", "critic")
    assert f"A similar task: {training[0].prompt.text}" in llm.calls[-1].last
    assert store.query("select 1 from candidates where sent::text like '%%similar task: How%%'") == []


def test_bootstrap_labels_by_checks_or_by_the_judge_and_copies_count_once(llm, store, strop, tmp_path):
    def script(call):
        if call.last.startswith("Decide which"):
            return (
                "Fuller.\nWinner: A" if call.last.index("one two") < call.last.index("three") else "Winner: B"
            )
        return ["one two", "three", "three", Say("four", finish="length")][call.seed]

    llm.script = script
    file = write(
        tmp_path / "bare.jsonl", [{"prompt": "Checked", "checks": ["max_words=1"]}, {"prompt": "Bare"}]
    )
    for _ in range(2):
        counts = strop("bootstrap", file, "--json").json
        assert [counts[n] for n in ("pairs_by_checks", "pairs_by_judge", "failed_answers")] == [1, 1, 2]
        assert sorted(extract(store)["origin"]) == ["checks", "judge"]
    assert len(llm.calls) == 8 + 2

    assert strop("export", tmp_path / "out", "--include-test", "--json").json["dpo"] == 2
    pairs = lines((tmp_path / "out" / "dpo.jsonl").read_text())
    assert {
        "prompt": [{"role": "user", "content": "Checked"}],
        "chosen": [{"role": "assistant", "content": "three"}],
        "rejected": [{"role": "assistant", "content": "one two"}],
        "decided_by": "checks",
    } in pairs
    examples = lines((tmp_path / "out" / "sft.jsonl").read_text())
    assert {(e["prompt"][0]["content"], e["completion"][0]["content"]) for e in examples} == {
        ("Checked", "three"),
        ("Bare", "one two"),
    }


def test_export_holds_back_test_prompts_and_marks_sharpenings_picks(llm, store, strop, tmp_path):
    save(store, toy_records(30))
    strop("sharpen", "Greet me.", "--output", "Hello to you", "--check", "max_words=1")
    counts = strop("export", "--json").json
    written = lines((tmp_path / "export" / "sft.jsonl").read_text())
    tests = {task.prompt.text for task in stored_tasks(store, "test")}
    assert (counts["held_out"], counts["sft"]) == (len(tests), 31 - len(tests))
    assert not tests & {row["prompt"][0]["content"] for row in written}
    assert {row["decided_by"] for row in written} == {"people", "picked by checks"}


def test_a_tournament_rates_stored_outputs_and_leaves_peoples_ratings(llm, store, strop):
    def script(call):
        first, second = (line for line in call.last.splitlines() if line.startswith("rank"))
        return "Winner: A" if first < second else "Winner: B"

    llm.script = script
    unrated = Record(Prompt("Open"), tuple(Output(f"rank {i}") for i in (2, 3, 1)))
    save(store, [unrated, Record(Prompt("Rated"), (Output("rank 8", elo=5), Output("rank 9", elo=6)))])
    assert strop("bootstrap", "--tournament", "--json").json["matches"] == 3
    assert [
        tuple(row.values()) for row in store.query("select text, elo_origin from outputs order by elo desc")
    ] == [
        ("rank 1", "judge"),
        ("rank 2", "judge"),
        ("rank 3", "judge"),
        ("rank 9", "people"),
        ("rank 8", "people"),
    ]
