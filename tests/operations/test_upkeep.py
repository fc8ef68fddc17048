import json
import socket
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import ServiceError
from strop.release import assets, ledger, registry, tracking
from strop.reward.loading import champion_model
from strop.reward.measure import drift
from strop.store import open_store
from tests.release.versions import promote
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt, train_champion

PROMPT, GOOD, BAD = toy_example(9999)


def scores(store):
    return champion_model(store).score([(PROMPT, GOOD), (PROMPT, BAD)], store).values.tolist()


def opposite(records):
    return [replace(record, preferred="b") for record in records]


def test_a_restore_into_an_empty_home_gives_the_same_champions_scores_and_artifacts(
    store, strop, new_database, tmp_path, monkeypatch
):
    train_champion(store)
    promote(store.changed(goal="other"), assets.POLICY, {"policy.json": b"{}"})
    before = scores(store), ledger.history(store)
    file = Path(strop("backup", tmp_path / "backups", "--json").json["file"])
    assert (file.parent.name, file.suffix) == ("backups", ".zip")
    assert file.stat().st_mode & 0o077 == 0
    assert "already holds data" in strop("restore", file).err
    store.settings.home.rename(tmp_path / "gone")

    home = tmp_path / "it's new"
    monkeypatch.setenv("STROP_HOME", str(home))
    monkeypatch.setenv("STROP_DATABASE_URL", url := new_database())
    damaged = tmp_path / "damaged.zip"
    damaged.write_bytes(file.read_bytes()[:2000] + bytes(50) + file.read_bytes()[2050:])
    refused = strop("restore", damaged)
    assert (refused.code, "damaged.zip is damaged" in refused.err) == (2, True)
    assert strop("restore", file, "--json").json == {"champions": {"reward": 1}}

    with open_store(store.settings.changed(home=home, database_url=url)) as restored:
        assert (scores(restored), ledger.history(restored)) == before
        assert assets.champions(restored.changed(goal="other")) == {"policy": 1}
        client = tracking.connect(restored)
        client.get_model_version_by_alias("strop.default.reward", registry.ALIAS)
        model = client.get_model_version_download_uri("strop.default.reward", "1")
        assert (Path(model) / "MLmodel").is_file()
        assert client.list_artifacts(assets.champion(restored, "reward").run_id)
        assert promote(restored, assets.REWARD, {"weights": b"next"}) == 2


def test_a_backup_from_a_newer_strop_or_over_another_file_is_refused(strop, tmp_path):
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr("strop-backup.json", json.dumps({"artifacts": "/a", "migrations": ["999_future"]}))

    assert "Upgrade strop" in strop("restore", "newer.zip").err
    assert "already exists" in strop("backup", "newer.zip").err
    assert "No such file" in strop("restore", "missing.zip").err


def test_the_monitor_rolls_back_on_labels_after_the_promotion_and_not_before(store, strop, prefect_server):
    train_champion(store)
    other = store.changed(goal="opposite", **QUICK)
    save(other, opposite(toy_records()))
    promote(
        store,
        assets.REWARD,
        assets.read_files(other, assets.version(other, "reward", train_attempt(other).version)),
    )

    (look,) = strop("monitor", "--json").json["looks"]
    assert (look["champion"], look["worse"]) == (None, False)
    save(store, toy_records(30, start=500))
    assert "reward version 2 was rolled back: 0.0" in strop("monitor").out
    assert assets.champions(store) == {"reward": 1}


def test_drift_is_seen_in_other_traffic_and_not_in_more_of_the_same(store, server):
    train_champion(store, features={"sources": ["embedding", "surface"], "embedding": server.settings})
    store, model = store.changed(monitor={"drift_sample": 100}), champion_model(store)
    assert drift.drift(store, model) == []

    save(store, toy_records(100, start=1000))
    assert [(found.of, found.drifted) for found in drift.drift(store, model)] == [
        ("prompts", False),
        ("scores", False),
    ]
    save(
        store,
        [Record(Prompt(f"SELECT {n} FROM sales;"), (Output(f"{BAD} {BAD} {BAD}"),)) for n in range(100)],
    )
    assert [found.drifted for found in drift.drift(store, model)] == [True, True]


def test_reembed_resumes_while_the_champion_serves_and_rollback_works_after_a_clean_up(
    store,
    strop,
    prefect_server,
    server,
    monkeypatch,
):
    train_champion(store)
    save(store, toy_records(700, start=200))
    before = scores(store)
    monkeypatch.setenv("STROP_TRAIN", json.dumps(QUICK["train"]))
    monkeypatch.setenv("STROP_FEATURES__EMBEDDING", json.dumps(server.settings))

    def interrupt(texts, vectors):
        return vectors if len(server.seen) < 700 else [[] for _ in vectors]

    server.spoil = interrupt
    assert strop("reembed").code == 1
    assert scores(store) == before
    done, server.spoil, server.seen = server.seen[10], lambda texts, vectors: vectors, []
    moved = strop("reembed", "--json").json
    assert done not in server.seen
    assert (moved["verdict"], scores(store)) == ("better", before)
    strop("approve", moved["proposal"])
    assert "already uses" in strop("reembed").out

    server.weights = "another model under the same name"
    assert "changed under the same name" in strop("monitor").err
    store.query("truncate features")
    assert strop("rollback").code == 0
    assert scores(store) == before


def test_doctor_names_an_altered_model_file_and_a_dead_llm_with_their_remedies(store, strop, monkeypatch):
    assert strop("doctor", "--json").json["ok"]
    promote(store, assets.REWARD, {"weights": b"whole"})
    store.query("update files set content = 'altered'")
    with pytest.raises(ServiceError, match="altered"):
        champion_model(store)

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STROP_CHAT__URL", url := f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1")
        result = strop("doctor", "--json")

    wrong = {check["check"]: check["detail"] for check in json.loads(result.out)["checks"] if not check["ok"]}
    assert (result.code, list(wrong)) == (1, ["chat", "champions"])
    assert url in wrong["chat"]
    assert "strop rollback" in wrong["champions"]
