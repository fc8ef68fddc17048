import json
import math
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from strop.errors import InputError
from strop.release import decisions
from strop.store import Store
from strop_flows.stack import errands
from tests.reward.toy import toy_example, train_champion

CALLER = threading.current_thread()


def echo(store: Store, text: str, numbers: list[float]) -> tuple[bool, str, list[float], str]:
    if text == "refuse":
        raise InputError("That will not do.")
    here = threading.current_thread() is CALLER
    key = store.settings.features.embedding.api_key
    return here, text, numbers, key.get_secret_value() if key else ""


@pytest.fixture
def findable(monkeypatch):
    monkeypatch.setattr(errands, "resolve_name", lambda name: {f"{__name__}:echo": echo}[name])


def test_a_running_server_does_the_job_under_the_commands_settings(store, findable):
    changed = store.changed(features={"embedding": {"api_key": "sesame"}})
    with errands.taken(store):
        assert errands.run(changed, echo, "thé\0", [0.1, math.inf]) == (
            False,
            "thé\0",
            [0.1, math.inf],
            "sesame",
        )
        with pytest.raises(InputError, match="will not do"):
            errands.run(store, echo, "refuse", [])


def test_a_command_does_its_own_job_unless_a_server_would_do_the_same(store, findable, tmp_path, monkeypatch):
    def done_here(store, text="a"):
        return errands.run(store, echo, text, [])[0]

    assert done_here(store)
    with errands.taken(store):
        assert not done_here(store)
        assert done_here(store, "half a pair \ud83d")
        assert done_here(store.changed(goal="another"))
        assert done_here(store.changed(chat={"model": "another"}))
        assert done_here(store.changed(scorer={"by": "mine.py:grade"}))
        with monkeypatch.context() as moved:
            moved.chdir(tmp_path.parent)
            assert done_here(store)
    assert done_here(store)


def test_score_and_sharpen_give_the_same_through_a_server_and_load_no_heavy_library(llm, store, strop):
    train_champion(store)
    decisions.reconcile(store)
    prompt, good, bad = toy_example(1000)
    Path("rows.jsonl").write_text(json.dumps({"prompt": prompt, "output": good}))
    report = (
        "import sys; from strop_flows.cli import main; main(); print({'torch', 'mlflow'} & {*sys.modules})"
    )
    for arguments in (
        ["score", "rows.jsonl"],
        ["sharpen", prompt, "--output", bad, "--output", good, "--check", "max_words=99", "--explain"],
    ):
        with errands.taken(store):
            printed = subprocess.check_output([sys.executable, "-c", report, *arguments, "--json"], text=True)
        assert printed == f"{strop(*arguments, '--json').out}set()\n"
