"""A database with served traffic that release 0.1.0 wrote: see `stored_home/write_served.py`."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from strop.conversations import logged
from strop.forgetting import forget
from strop.labels import extract, stored_snapshot
from strop.mining import archive
from strop.release import assets
from strop.reward.measure.unseen import unseen_by
from strop.store import backup, open_store
from tests.conversations.talks import holding

BACKUP = Path(__file__).parents[1] / "stored_home" / "0.1.0-served.zip"
QUESTION = "How heavy is the Alder tent?"
# What an upgrade must leave as it was.
KEPT = {
    "prompts": "id, text, messages",
    "outputs": "id, prompt_id, text",
    "ratings": "output_id, kind, value, rater",
    "pairs": "output_a, output_b, preferred, rater",
    "responses": "id, output_id, conversation, model, versions, created_at",
    "feedback": "response_id, rater, kind, outcome, given_at",
    "transcripts": "id",
    "versions": "asset_id, version, files, details",
    "ledger": "id, event, version, files",
}
KILLED_HALFWAY = """
import os, signal
from strop.conversations import upgrade
from strop.settings import load_settings
from strop.store import open_store

def save_and_die(*arguments, save=upgrade.save_conversations):
    save(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

upgrade.BATCH, upgrade.save_conversations = 40, save_and_die
open_store(load_settings())
"""


def kept(store):
    return {
        table: store.query(f"select {columns} from {table} order by {columns}")
        for table, columns in KEPT.items()
    }


@pytest.fixture
def old(store):
    """The store as the release left it. Opening it again upgrades it."""
    with mock.patch.object(backup, "open_store"):
        backup.restore(store, BACKUP)
    return store


@pytest.fixture
def upgraded(store, strop):
    assert strop("restore", BACKUP).code == 0
    return store


def test_an_upgrade_that_is_killed_halfway_changes_nothing_and_the_next_keeps_everything(old):
    before = kept(old)
    said = old.query(
        """select r.id, p.text as prompt, o.text from responses r
           join outputs o on o.id = output_id join prompts p on p.id = prompt_id"""
    )
    assert all(before.values()) and len(said) == 89

    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY]).returncode == -9
    assert old.query("select max(name) from migrations") == [{"max": "008_evolve"}]
    assert kept(old) == before

    with open_store(old.settings) as store:
        assert kept(store) == before
        assert {r.id: (r.prompt.text, r.output.text) for r in logged(store)} == {
            row["id"]: (row["prompt"], row["text"]) for row in said
        }


def test_collapsed_groups_come_apart_and_nothing_that_the_champion_learned_from_tests_it(upgraded):
    champion, labels = assets.champion(upgraded, "reward"), extract(upgraded)
    then = stored_snapshot(upgraded, champion.details["snapshot"]).labels
    assert sorted(then.groupby("group_id")["prompt_id"].nunique())[-2] > 40

    assert labels.groupby("group_id")["prompt_id"].nunique().max() == 4
    assert len(labels) == len(then)
    evidence = unseen_by(upgraded, champion, labels)
    learned = then[then["split"] != "test"]
    questions = {row["id"]: row["question"] for row in upgraded.query("select id, question from prompts")}
    assert len(evidence) > 40
    assert not set(evidence["prompt_id"].map(questions)) & set(learned["prompt_id"].map(questions))


def test_one_of_the_callers_who_shared_a_prompt_is_deleted_alone(upgraded):
    first, *others = [r for r in logged(upgraded) if r.prompt.text == QUESTION]
    labels = len(extract(upgraded))

    assert forget(upgraded, response=first.id).conversations == 1

    assert holding(upgraded, first.output.text) == set()
    assert [r for r in logged(upgraded) if r.prompt.text == QUESTION] == others
    assert len(extract(upgraded)) == labels - 1
    for other in others:
        forget(upgraded, response=other.id)
    assert holding(upgraded, "From a file: 900 grams.") == {"strop.outputs"}


def test_old_conversations_and_transcripts_are_whole_take_feedback_and_can_be_deleted(upgraded, server):
    (mined,) = archive.stored(upgraded)
    assert (mined.transcript.task, len(mined.transcript.turns)) == ("Log in with DB_PASS=[REDACTED]", 4)
    (order,) = [r for r in logged(upgraded) if "zq7703" in r.prompt.text]
    labels = len(extract(upgraded))
    server.feedback({"id": order.id}, thumb="down").raise_for_status()
    assert len(extract(upgraded)) == labels

    assert forget(upgraded, conversation="named chat").prompts == 2
    forget(upgraded, response=order.id)
    forget(upgraded, text=mined.transcript.turns[2].text)

    for text in ["stove safe indoors", "Never use it indoors", "zq7703", "mined7", "swordfish9"]:
        assert holding(upgraded, text) == set(), text
    assert holding(upgraded, "zq7704")
