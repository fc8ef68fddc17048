"""A real small model on function-calling tasks, before and after `strop improve`."""

import json
import uuid
from typing import Any

from benchmarks.workspace import cached_store, data
from strop.behaviour.cases import Case, Validator
from strop.behaviour.scorer import example
from strop.evolve.guidance.current import comparison_on, current_guidance
from strop.evolve.guidance.patch import improve, split_cases
from strop.release import assets, comparison
from strop.release.statistics import estimate
from strop.release.texts import version_text
from strop.store import key

CATEGORIES = ("simple_python", "irrelevance")
JSON_TYPES = {'"dict"': '"object"', '"float"': '"number"', '"tuple"': '"array"'}
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def measure(each: int, model: str = MODEL, writer: str = WRITER) -> dict[str, Any]:
    with cached_store("agent") as cached:
        # A new goal has no history, and replies are replayed across goals.
        store = cached.changed(
            goal=uuid.uuid4().hex,
            chat={"model": model, "temperature": 0, "max_tokens": 80},
            agent={"writer_model": writer, "repeats": 1, "parallel": 8, "run_seconds": 3600},
        )
        chosen = cases(each)
        found = improve(store, chosen, "propose")
        results = {
            "model": model,
            "writer": writer,
            "training": found.training_cases,
            "failures": found.failures,
        }
        if found.attempt is None:
            return results | {"verdict": None}
        guidance = current_guidance(store)
        text = version_text(store, assets.version(store, found.asset, found.attempt.version))
        # The gate may stop early. The rates are of every held-out task.
        sides = guidance.side(store, text, replay=True), guidance.side(store, replay=True)
        held_out = split_cases(store, chosen)[1]
        pairs, _ = comparison_on(store, held_out, *sides).play([(example(case), 0) for case in held_out])
    parts = {name: [p for p in pairs if p.example.category == name] for name in CATEGORIES} | {"all": pairs}
    rates = {
        name: {
            "before": estimate([p.scores[1] for p in own], [str(p.example.group) for p in own]),
            "after": estimate([p.scores[0] for p in own], [str(p.example.group) for p in own]),
            "lead": comparison.lead(own),
        }
        for name, own in parts.items()
    }
    return results | {"guidance": text, "verdict": found.attempt.verdict, "rates": rates}


def cases(each: int) -> list[Case]:
    """Tasks where one call is right, and as many where none is, by hash from the shorter half of each."""
    answers = {row["id"]: row["ground_truth"][0] for row in _rows("possible_answer/BFCL_v4_simple_python")}
    chosen = []
    for category in CATEGORIES:
        rows = sorted(_rows(f"BFCL_v4_{category}"), key=lambda row: len(json.dumps(row)))
        for row in sorted(rows[: len(rows) // 2], key=lambda row: key(row["id"]))[:each]:
            chosen.append(_case(row, category, answers.get(row["id"])))
    return chosen


def _case(row: dict[str, Any], category: str, answer: dict[str, Any] | None) -> Case:
    schemas = json.dumps(row["function"])
    for written, standard in JSON_TYPES.items():
        schemas = schemas.replace(f'"type": {written}', f'"type": {standard}')
    # A call that was cut short or malformed stays in the text, and is still an attempt to call.
    validator = Validator(type="no_tool_used", absent=("<tool_call>",))
    for name, accepted in (answer or {}).items():
        validator = Validator(tools=(name,), arguments=accepted)
    return Case(
        id=row["id"],
        prompt=row["question"][0][-1]["content"],
        category=category,
        validator=validator,
        tools=json.loads(schemas),
        held_out=key("held out", row["id"]) % 10 < 7,
    )


def _rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in data(f"tasks/bfcl/{name}.json").read_text("utf-8").splitlines()]
