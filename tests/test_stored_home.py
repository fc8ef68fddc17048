"""A home written by release 0.1.0. Every later release must open it, whole."""

from pathlib import Path

import mlflow
import pandas as pd
import pytest

from strop.labels.extraction import extract
from strop.labels.snapshots import stored_snapshot
from strop.release import assets, tracking
from strop.release.texts import champion_text
from strop.reward.loading import stored_model
from strop.sharpen.policy import champion_policy

BACKUP = Path(__file__).parent / "stored_home" / "0.1.0.zip"
PROMPT = "How do I clean a kettle?"
OUTPUTS = [
    "Use a soft cloth on the kettle when you clean it.",
    "WHO CARES, throw out that useless old kettle.",
]
SCORES = [1.707, -2.618]


def test_the_first_releases_home_opens_with_its_labels_ledger_and_champions(store, strop):
    assert strop("restore", BACKUP).code == 0
    history = strop("history", "--json").json
    assert history["champions"] == {"greeting": 1, "policy": 1, "reward": 1}
    assert [entry["event"] for entry in history["ledger"]].count("rollback") == 1
    assert (champion_policy(store).samples, champion_text(store, "greeting")) == (4, "Be kind.")

    snapshot = stored_snapshot(store, assets.champion(store, "reward").details["snapshot"])
    assert len(snapshot.labels) == 100
    assert set(snapshot.labels["first"]) == set(extract(store)["first"])

    # The model uses all three feature sources, so a change to any of them shows here.
    assert stored_model(store, 1).rank(PROMPT, OUTPUTS).values == pytest.approx(SCORES, abs=0.1)
    tracking.connect(store)
    registered = mlflow.pyfunc.load_model("models:/strop.default.reward@champion")
    assert registered.predict(pd.DataFrame({"prompt": PROMPT, "output": OUTPUTS})) == pytest.approx(
        SCORES, abs=0.1
    )
