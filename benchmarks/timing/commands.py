"""Every command, each in a new process."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing.clock import Row, call, command, toys, written
from strop.labels.extraction import extract
from strop.labels.validation import validate
from strop.settings import load_settings
from strop.store import key, open_store
from tests.evolve import scripts
from tests.reward.toy import toy_example


def stand_in(asked: Any) -> str:
    """An LLM that answers at once. It is careful half the time, and keeps one rule once a text has it."""
    if "Write at most" in asked.last:
        return f"- {scripts.RULE}"
    if scripts.is_reflection(asked) or "Greet" in asked.text:
        return scripts.learns_the_rule(asked)
    return toy_example(asked.seed or 0)[1 + key(asked.last, asked.seed or 0) % 2]


def stored_outputs(count: int) -> Iterator[Row]:
    """Four rated outputs of about 300 characters for each prompt."""
    rng, goal, size = random.Random(count), f"outputs {count}", f"{count:,} outputs"
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
    rows = (
        {
            "prompt": f"Task {n // 4} of {count}",
            "output": " ".join(rng.choices(words, k=45)),
            "score": rng.randint(1, 5),
        }
        for n in range(count)
    )
    yield command(size, "import", written("rated.jsonl", rows), "--goal", goal)
    with open_store(load_settings(goal)) as store:
        yield call("extraction", size, lambda: extract(store), 3)
        found = extract(store)
        yield call("validation", size, lambda: validate(found, store.settings.validation).problem, 3)


def reward() -> Iterator[Row]:
    for proposal, (goal, count) in enumerate({"small": 200, "default": 5000}.items(), 1):
        size, scope = f"{count:,} pairs", ("--goal", goal)
        pairs = written(
            "pairs.jsonl", ({"prompt": p, "chosen": a, "rejected": b} for p, a, b in toys(0, count))
        )
        yield command(size, "import", pairs, *scope)
        yield command(size, "run", *scope)
        yield command("", "approve", proposal)
        new = written(
            "new.jsonl", ({"prompt": p, "chosen": a, "rejected": b} for p, a, b in toys(10**6, count))
        )
        yield command(size, "evaluate", new, *scope)
        rows = written("rows.jsonl", ({"prompt": p, "output": a} for p, a, _ in toys(10**6, count)))
        yield command(f"{count:,} cached rows", "score", rows, *scope)
        yield command(size, "export", f"export-{goal}", *scope)
    yield command("", "rollback", "--goal", "small")


def sharpening() -> Iterator[Row]:
    yield command("1 prompt", "sharpen", "How do I clean a kettle?")
    yield command(
        "100 prompts", "sharpen", "--file", written("asks.jsonl", ({"prompt": p} for p, *_ in toys(0, 100)))
    )
    for count in (100, 1000):
        rows = ({"prompt": prompt, "checks": ["matches=^[A-Z][a-z]"]} for prompt, *_ in toys(0, count))
        size, scope = f"{count:,} prompts", ("--goal", f"prompts {count}")
        yield command(size, "bootstrap", written("checked.jsonl", rows), *scope)
        yield command(size, "tune", "--template", "critic", *scope)


def agents() -> Iterator[Row]:
    for count in (50, 500):
        size, scope = f"{count} cases", ("--goal", f"cases {count}")
        validator = {"type": "answer_contains", "expected": ["OVER"]}
        cases = [
            {"id": str(n), "group": str(n), "prompt": f"Greet {n}.", "validator": validator}
            for n in range(count)
        ]
        Path("cases.yaml").write_text(json.dumps(cases))
        yield command(size, "bench", "--benchmarks", "cases.yaml", *scope)
        yield command(size, "improve", "--benchmarks", "cases.yaml", "--mode", "apply", *scope)
        skill, examples = scripts.write_skill(Path(size)), scripts.greetings(Path(), count)
        yield command(size, "evolve", skill, "--examples", examples, *scope)
    for count in (20, 2000):
        chats = (
            {
                "messages": [
                    {"role": role, "content": text}
                    for role, text in zip(("user", "assistant", "user"), turns, strict=True)
                ]
            }
            for turns in ((p, bad, "No, that is wrong.") for p, _, bad in toys(count, count))
        )
        yield command(f"{count:,} transcripts", "mine", written(f"chats{count}.jsonl", chats))


def upkeep() -> Iterator[Row]:
    for name in ("--help", "status", "history", "monitor", "doctor"):
        yield command("", name)
    yield command("", "forget", toy_example(0)[0])
    yield command("5,000 pairs", "reembed", STROP_FEATURES__SOURCES='["surface"]')
    yield command("", "backup", "backup.zip")
    elsewhere = str(Path("restored").resolve())
    try:
        yield command("into a new home", "restore", "backup.zip", STROP_HOME=elsewhere)
    finally:
        command("", "down", STROP_HOME=elsewhere)
