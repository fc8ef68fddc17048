"""Writes 0.1.0-served.zip. Run it in a checkout of release 0.1.0, with STROP_HOME set to a new folder.

In the stored copy, the path of the checkout in the file MLmodel was changed afterwards, and nothing else.
"""

import csv
import json
import os
import random
from pathlib import Path

from strop.settings import load_settings
from strop.store import open_store
from strop_flows.cli import main
from tests.reward.toy import toy_example, train_champion
from tests.scripted_llm import ScriptedLLM
from tests.web.conftest import running

QUESTION = "How heavy is the Alder tent?"


def strop(*arguments):
    assert main(list(map(str, arguments))) == 0


def write_labels(path):
    """Two greetings each join 40 conversations into one group. Another 12 questions recur under a clock."""
    from strop.pairs.splits import split_of

    from strop.store import key

    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["prompt", "output", "thumb", "conversation_id"])
        for start, greeting, split in [(1000, "hello", "train"), (2000, "hey there", "test")]:
            names = [f"{greeting} {n}" for n in range(200)]
            names = sorted(names, key=lambda name: split_of(key("group", name)) != split)[:40]
            for number, name in enumerate(names, start):
                prompt, good, bad = toy_example(number)
                rows.writerow([greeting, "Hi there!", "up", name])
                rows.writerow([prompt, *((good, "up") if number % 2 else (bad, "down")), name])
        rows.writerow([QUESTION, "From a file: 900 grams.", "up", "from a file"])


def serve(server, llm):
    chance = random.Random(0)
    llm.script = lambda call: "Hello!" if call.last == "hi" else f"Answer {len(llm.calls)}."
    for number in range(12):
        server.feedback(server.ask(QUESTION), thumb=number % 4 > 0)
        server.feedback(server.ask("hi"), thumb="up")
        server.feedback(server.ask("hi", "Hello!", f"Where is order zq{7700 + number}?"), rating=5)
        for minute in range(4):
            clock = {"role": "system", "content": f"It is 10:{minute:02}:{number:02}."}
            messages = [clock, {"role": "user", "content": toy_example(3000 + number)[0]}]
            server.feedback(server.ask(messages=messages), thumb=chance.random() < 0.5)
    first = server.ask("Is the stove safe indoors?", conversation="named chat")
    answer = first["choices"][0]["message"]["content"]
    later = server.ask("Is the stove safe indoors?", answer, "Tell me more", conversation="named chat")
    server.feedback(later, correction="Never use it indoors.", rater="ann")
    server.feedback(
        server.ask("Which mat is warmest?"), better_than=server.ask("Which mat is warmest?")["id"]
    )
    server.ask("Nobody rated this.")


if __name__ == "__main__":
    llm = ScriptedLLM()
    os.environ |= {"STROP_CHAT__URL": llm.url, "STROP_CHAT__MODEL": llm.model}
    write_labels(Path("labels.csv"))
    strop("import", "labels.csv")
    said = [
        "Log in with DB_PASS=swordfish9.",
        "Done.",
        "No, that's wrong, the mined7 job failed.",
        "It runs now.",
    ]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
    Path("agent.jsonl").write_text(json.dumps({"id": "a mined run", "messages": messages}) + "\n")
    strop("mine", "agent.jsonl", "--no-judge")
    with open_store(load_settings()) as store:
        with running(store) as server:
            serve(server, llm)
        train_champion(store)
    strop("backup", "0.1.0-served.zip")
    strop("down")
