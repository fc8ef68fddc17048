import subprocess
import sys
import time

import dspy
import pytest

import strop
from strop.errors import InputError
from strop.release import assets
from tests.release.versions import promote
from tests.reward.toy import toy_example, train_champion

PROMPT, GOOD, BAD = toy_example(999)


def test_the_champion_scores_ranks_and_serves_as_a_dspy_metric(store):
    train_champion(store)
    champion = strop.load()
    assert champion.score(PROMPT, [GOOD, BAD])[0] == champion.score(
        [{"role": "user", "content": PROMPT}], GOOD
    )
    assert [(found.output, found.version) for found in champion.rank(PROMPT, [BAD, GOOD])] == [
        (GOOD, 1),
        (BAD, 1),
    ]
    example = dspy.Example(question=PROMPT).with_inputs("question")
    good, bad = (champion(example, dspy.Prediction(reasoning="…", answer=answer)) for answer in (GOOD, BAD))
    assert 0 < bad < good < 1


def test_a_rollback_in_another_process_reaches_a_loaded_champion(store):
    train_champion(store)
    promote(store, assets.REWARD, assets.read_files(store, assets.champion(store, "reward")) | {"note": b"2"})
    champion = strop.load()
    assert champion.version == 2
    subprocess.run([sys.executable, "-m", "strop_flows.cli", "rollback"], check=True)
    time.sleep(0.6)
    assert champion.rank(PROMPT, [GOOD])[0].version == 1


def test_with_no_champion_scoring_says_how_to_get_one(store):
    with pytest.raises(InputError, match="strop run"):
        strop.load().score(PROMPT, GOOD)
