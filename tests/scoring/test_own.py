import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from strop.conversations.records import Prompt
from strop.errors import InputError
from strop.scoring.own import own_scorer
from strop.scoring.scorer import Identity, verified
from strop.settings.scorer import ScorerSettings
from strop.sharpen.candidates import Candidate

MOODY = """
import os, time
import numpy as np
from words import GOOD

def moody(messages, output):
    print("a line that is no result")
    if output == "hang":
        time.sleep(600)
    if output == "die":
        os._exit(3)
    return {
        "bool": np.True_,
        "pair": (0.25, f"{messages[-1]['content']} deserves {GOOD}"),
        "big": 7,
        "nan": float("nan"),
        "word": "yes",
        "none": None,
    }[output]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MOODY)
    Path("words.py").write_text("GOOD = 'more'")


def scores(by, *outputs, **settings):
    scorer = own_scorer(ScorerSettings(by=by, parallel=1, **settings))
    return [(s.value, s.feedback) for s in scorer.score(Prompt("Tea"), [Candidate(text) for text in outputs])]


@pytest.mark.parametrize("by", ["mine.py:moody", "mine:moody"])
def test_a_function_gives_a_bool_or_a_number_with_feedback(by, capfd):
    assert scores(by, "bool", "pair") == [(1.0, ""), (0.25, "Tea deserves more")]
    assert capfd.readouterr().out == ""


def test_an_answer_is_set_aside_with_the_reason_and_the_next_is_scored():
    reasons = {
        "hang": "over 2 s",
        "die": "its process ended",
        "other": "KeyError: 'other'",
        "big": "not a bool or a number from 0 to 1",
        "nan": "'nan'",
        "word": "'yes'",
        "none": "returned nothing",
    }
    *aside, last = scores("mine.py:moody", *reasons, "bool", timeout=2)
    assert [value for value, _ in aside] == [None] * len(reasons)
    assert [
        reason for reason, (_, said) in zip(reasons.values(), aside, strict=True) if reason not in said
    ] == []
    assert last == (1.0, "")


def test_its_identity_and_its_scores_follow_the_code_that_it_imports():
    settings = ScorerSettings(by="mine.py:moody")
    before = own_scorer(settings).identity
    Path("words.py").write_text("GOOD = 'a biscuit'")
    after = own_scorer(settings).identity
    assert (after.name, after.version == before.version) == ("mine.py:moody", False)
    assert scores("mine.py:moody", "pair") == [(0.25, "Tea deserves a biscuit")]


@pytest.mark.parametrize(
    ("by", "cause"),
    [("mine.py:absent", "absent"), ("gone.py:f", "No such file"), ("json:dumps", "too many positional")],
)
def test_a_function_that_cannot_be_used_is_refused_by_name(by, cause):
    with pytest.raises(InputError, match=cause):
        own_scorer(ScorerSettings(by=by))


def test_a_command_reads_json_and_prints_its_score():
    Path("grade.py").write_text(
        "import json, sys, time\n"
        "text = json.load(sys.stdin)['output']\n"
        "time.sleep(600 * (text == 'hang'))\n"
        "print(json.dumps({'score': 1 / len(text), 'feedback': text}))"
    )
    found = scores(f"command:{sys.executable} grade.py", "$(x)", "", "hang", timeout=3)
    assert [value for value, _ in found] == [0.25, None, None]
    assert (found[0][1], "ZeroDivisionError" in found[1][1]) == ("$(x)", True)


def test_an_address_is_posted_json_and_its_secret_is_never_shown():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(int(asked["output"]))
            self.end_headers()
            self.wfile.write(b"true")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/grade"
        found = scores(f"http://{place}?key=secret", "200", "500")
        server.shutdown()
    assert found == [(1.0, ""), (None, f"The scorer {place} gave no score: it answered HTTP 500.")]


def test_a_scorer_verifies_neither_its_own_picks_nor_its_pupils():
    mine, edited = Identity("own", "mine.py:f", "1"), Identity("own", "mine.py:f", "2")
    pupil = Identity("reward", "reward", "1", frozenset({"mine.py:f", "checks"}))
    assert not verified(edited, [mine])
    assert not verified(mine, [pupil])
    assert verified(Identity("judge", "judge big"), [mine, pupil])
    assert verified(Identity("checks", "checks"), [pupil])
