"""Runs the tutorial's commands on its own files, and compares what they print with the page."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from openai import OpenAI

from benchmarks.traffic import conversations, play
from strop.conversations import logged
from strop.web import access_token
from strop_flows.stack import services
from tests.evolve.shop import CURE, prompt_file, reply, script
from tests.web.conftest import eventually

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


def write_logs():
    rows = [
        {
            "id": f"{conversation.id}-{turn}",
            "call_type": "acompletion",
            "model": "qwen3",
            "messages": exchange.request["messages"],
            "response": {"choices": [{"message": exchange.message, "finish_reason": "stop"}]},
            "model_parameters": conversation.options,
        }
        for conversation in conversations(1)
        for turn, exchange in enumerate(play(conversation, reply))
    ]
    Path("litellm.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def serve_callers(store, url):
    client, ids, before = OpenAI(base_url=url, api_key=access_token(store.settings)), [], len(logged(store))

    def chat(body):
        response = client.chat.completions.create(**body)
        ids.append(response.id)
        return response.choices[0].message.model_dump(exclude_unset=True)

    # Arms are drawn afresh in each run, so every caller votes, to keep luck from hiding the gain.
    for conversation in conversations(1, 400, thumbs_a_day=400, seed=1):
        for exchange in play(conversation, chat, model="qwen3", passages=2):
            if exchange.feedback:
                client.post("/feedback", body={"response_id": ids[-1]} | exchange.feedback, cast_to=object)
    eventually(lambda: len(logged(store)) == before + len(ids))


def words(printed):
    """Without figures, paths and addresses, which differ from run to run."""
    return set(re.findall(r"[A-Za-z]+", re.sub(r"\S*/\S*", "", printed)))


def test_the_tutorial_ends_in_a_gain_on_live_traffic(llm, store, monkeypatch):
    llm.script, llm.model = script, "qwen3"
    for name in [
        name for name in os.environ if name.startswith(("STROP_CHAT", "STROP_FEATURES", "PREFECT_"))
    ]:
        monkeypatch.delenv(name)
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE, re.S):
        Path(name).write_text(text.replace("http://127.0.0.1:11434", llm.url))
    write_logs()
    prompt_file(CURE)
    printed = {}
    try:
        for command, shown in re.findall(r"^\$ strop (.*)\n((?:(?!\$ |```).*\n)*)", PAGE, re.M):
            if command == "monitor":
                serve_callers(store, re.search(r"base URL (\S+)", printed["up"])[1])
                monkeypatch.setenv("STROP_SERVE__TRIAL_DAYS", "0")
            arguments = [sys.executable, "-m", "strop_flows.cli", *shlex.split(command)]
            done = subprocess.run(arguments, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed[command] = done.stdout
            assert set() < words(shown) <= words(done.stdout), command
    finally:
        services.stop(store.settings)
        print(*(f"$ strop {command}\n{text}" for command, text in printed.items()), sep="")
    assert re.search(r"helped.* a lead of \+[\d.]+ \[\+.*people's feedback", printed["monitor"])
