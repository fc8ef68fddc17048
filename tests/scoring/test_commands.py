"""One function of the user's, unchanged, behind every command that takes a scorer."""

import json
from pathlib import Path

from strop.labels.extraction import extract
from strop.store import key

SCORER = """
def polite(messages, output):
    if "boom" in output:
        raise ValueError("boom")
    return "please" in output, "Say please."
"""
BY = ("--by", "mine.py:polite", "--json")


def script(call):
    if "Say please." in call.last:
        return "<text>Help the user with tea, and always be courteous.</text>"
    if "courteous" in call.text or (call.seed and key(call.last, call.seed) % 3):
        return "Sit, please."
    return "boom" if call.last == "Explode" else "Sit."


def test_one_function_drives_sharpen_bootstrap_tune_bench_and_evolve(
    llm, store, strop, prefect_server, monkeypatch
):
    llm.script = script
    monkeypatch.setenv("STROP_SHARPEN", '{"held_out": 30, "most_samples": 6, "trace": false}')
    Path("mine.py").write_text(SCORER)
    prompts = [f"Where is seat {i}?" for i in range(150)]
    Path("prompts.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in prompts))

    sharpened = strop("sharpen", "Where?", "--samples", 6, *BY).json
    assert (sharpened["output"], sharpened["selector"]) == ("Sit, please.", "mine.py:polite")
    unscored = strop("sharpen", "Explode", "--samples", 6, *BY).json
    assert (unscored["output"], unscored["candidates"][0]["score"]) == ("boom", None)
    assert "ValueError: boom" in unscored["reason"]

    labelled = strop("bootstrap", "prompts.jsonl", "--limit", 20, *BY).json
    assert labelled["pairs_by_checks"] == len(extract(store)) > 15

    tuned = strop("tune", "prompts.jsonl", "--template", "none", *BY).json
    assert (tuned["verdict"], tuned["evidence"]["verified"]) == ("better", False)

    cases = [{"id": text, "prompt": text} for text in ("Where?", "Be courteous.", "Explode")]
    Path("cases.yaml").write_text(json.dumps({"prompts": cases}))
    overall = strop("bench", "--benchmarks", "cases.yaml", *BY).json["overall"]
    assert (overall["passed"], overall["failed"], overall["errors"]) == (1, 1, 1)

    Path("system.txt").write_text("Help the user with tea, and answer their questions.")
    evolved = strop("evolve", "system.txt", "--examples", "prompts.jsonl", *BY).json
    assert (evolved["verdict"], evolved["evidence"]["verified"]) == ("better", False)
    assert "courteous" in evolved["diff"]
