import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import mlflow
import pandas as pd
import pytest
from prefect.client.orchestration import get_client

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.release import assets, gate, ledger, tracking
from strop_flows import reward
from strop_flows.orchestration import orchestrated
from tests.reward.toy import toy_example, toy_records


@pytest.fixture(autouse=True)
def quick(store, prefect_server, monkeypatch):
    monkeypatch.setenv("STROP_FEATURES__SOURCES", '["surface"]')
    monkeypatch.setenv("STROP_TRAIN", '{"penalties": [3], "members": 2, "epochs": 8}')


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def toy_pairs(numbers):
    return [{"prompt": p, "chosen": good, "rejected": bad} for p, good, bad in map(toy_example, numbers)]


def test_labels_become_a_champion_that_scores_everywhere_and_rolls_back(store, strop, tmp_path, monkeypatch):
    monkeypatch.delenv("STROP_FEATURES__SOURCES")
    assert (
        strop("import", write(tmp_path / "pairs.jsonl", toy_pairs(range(200))), "--json").json["imported"]
        == 200
    )
    run = strop("run", "--json").json
    assert (run["version"], run["verdict"], run["proposal"]) == (1, "better", 1)
    assert strop("status", "--json").json["champions"] == {}
    strop("approve", 1)

    held_out = strop("evaluate", write(tmp_path / "new.jsonl", toy_pairs(range(900, 940))), "--json").json
    assert (held_out["accuracy"], held_out["n"], held_out["seen"]) == (1, 40, 0)
    assert held_out["longer_wins"] < 0.8
    assert store.query("select count(*) from pairs") == [{"count": 200}]

    prompt, good, bad = toy_example(999)
    rows = [{"prompt": prompt, "output": output} for output in (bad, good, bad)]
    lines = [
        json.loads(line) for line in strop("score", write(tmp_path / "rows.jsonl", rows)).out.splitlines()
    ]
    scores = [line["score"] for line in lines]
    assert scores[1] > scores[0] == scores[2]
    assert {line["version"] for line in lines} == {1}

    client = tracking.connect(store)
    logged = client.get_run(assets.champion(store, "reward").run_id)
    assert {"test_accuracy", "test_longer_wins", "validation_loss"} <= logged.data.metrics.keys()
    assert len(logged.data.params["snapshot"]) == 64
    assert {f.path for f in client.list_artifacts(logged.info.run_id)} == {
        "plots.png",
        "report.md",
        "validation.md",
    }
    assert not list(store.settings.home.rglob("*.pkl"))
    registered = mlflow.pyfunc.load_model("models:/strop.default.reward@champion")
    assert registered.predict(pd.DataFrame(rows)) == pytest.approx(scores, abs=0.02)

    assert strop("rollback", "--json").json["other"] is None
    assert "no reward model in use" in strop("score", tmp_path / "rows.jsonl").err


@pytest.mark.parametrize("count", [0, 30])
def test_too_few_labels_give_no_model_and_say_how_to_get_more(store, strop, count):
    save(store, toy_records(count))
    result = strop("run", "--json")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "strop import" in result.err
    assert store.query("select * from versions") == []
    with orchestrated(store.settings), get_client(sync_client=True) as client:
        assert any("strop import" in str(artifact.data) for artifact in client.read_artifacts())


def test_shuffled_labels_give_chance_and_no_proposal(store, strop):
    rng = random.Random(0)
    save(store, [Record(r.prompt, r.outputs, rng.choice("ab")) for r in toy_records(600)])
    run = strop("run", "--json").json
    assert run["proposal"] is None
    again = strop("run", "--json").json
    assert (again["version"], again["evidence"]["alpha"]) == (1, 0.025)
    assert store.query("select count(*) from attempts") == store.query("select count(*) from versions")
    assert run["evidence"]["candidate"]["low"] < 0.5 < run["evidence"]["candidate"]["high"]


def test_thumbs_on_lone_answers_are_learned_from_and_reach_a_verdict(store, strop):
    thumbs = [
        Record(Prompt(prompt), (Output(good if n % 4 else bad, thumb=bool(n % 4)),))
        for n, (prompt, good, bad) in enumerate(map(toy_example, range(1000, 3000)))
    ]
    save(store, thumbs + toy_records(100))
    run = strop("run", "--json").json
    assert (run["labels"]["thumbs"], run["labels"]["pairs"], run["verdict"]) == (2000, 100, "better")
    figures = run["evidence"]["notes"]["metrics"]
    assert figures["thumbs"]["low"] > max(
        figures["thumbs_base_rate"]["high"], figures["thumbs_by_length"]["high"]
    )


def test_the_stages_run_alone_and_a_scheduled_run_skips_what_they_did(store):
    save(store, toy_records())
    with orchestrated(store.settings):
        attempt = reward.gate_flow(reward.train_flow(reward.prepare_flow()))
        assert attempt.verdict.outcome == "better"
        assert reward.reward_flow(scheduled=True).note == "The snapshot is unchanged."
        save(store, toy_records(10, start=200))
        assert "not grown enough" in reward.reward_flow(scheduled=True).note


def test_overlapping_and_repeated_runs_on_the_same_labels_are_one_attempt_and_one_proposal(store):
    save(store, toy_records())
    with orchestrated(store.settings), ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(copy_context().run, reward.reward_flow, scheduled=True) for _ in range(2)]
        assert sorted(run.result().attempt is None for run in runs) == [False, True]
        again = reward.reward_flow().attempt
    assert (again.repeated, again.proposal, len(ledger.pending(store))) == (True, 1, 1)
    assert gate.next_alpha(store, "reward") == pytest.approx(0.05 / 6)
