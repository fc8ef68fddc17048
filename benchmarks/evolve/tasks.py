"""Two tasks with short prompts and short, checkable answers."""

import json
import re
from dataclasses import dataclass

from benchmarks.workspace import data
from strop.behaviour.cases import Case, Validator
from strop.conversations.splits import prompt_key, split_of
from strop.store import key


@dataclass(frozen=True)
class Task:
    name: str
    start: str
    answer_tokens: int
    cases: list[Case]

    def split(self, name: str, size: int) -> list[Case]:
        own = {
            case.prompt: case for case in self.cases if split_of(prompt_key(case.prompt), (0.4, 0.25)) == name
        }
        return sorted(own.values(), key=lambda case: key(case.id))[:size]


def function_choice() -> Task:
    """BFCL's `multiple`: name the one function that serves a request."""
    right = {
        row["id"]: next(iter(row["ground_truth"][0]))
        for row in _rows("bfcl/possible_answer/BFCL_v4_multiple.json")
    }
    cases = []
    for row in _rows("bfcl/BFCL_v4_multiple.json"):
        names, wanted = [function["name"] for function in row["function"]], right[row["id"]]
        others = tuple(name for name in names if name not in wanted)
        prompt = f"Request: {row['question'][0][-1]['content']}\nFunctions: {', '.join(names)}\nWhich function fits?"
        validator = Validator(type="answer_contains", expected=(wanted,), absent=others)
        cases.append(Case(id=row["id"], prompt=prompt, validator=validator))
    return Task("bfcl", "Choose a function for the request.", 16, cases)


def arithmetic() -> Task:
    """The first calculation in each GSM8K solution. Whole problems are beyond a model of this size."""
    cases = []
    for number, row in enumerate(_rows("gsm8k/test.jsonl")):
        step = re.search(r"<<(\d+) ?([-+*/]) ?(\d+)=(\d+)>>", row["answer"])
        if step and step[4] not in (step[1], step[3]):
            validator = Validator(type="answer_contains", expected=(step[4],))
            cases.append(
                Case(id=str(number), prompt=f"What is {' '.join(step.groups()[:3])}?", validator=validator)
            )
    return Task("gsm8k", "Solve the problem.", 16, cases)


def _rows(name: str) -> list[dict]:
    return [json.loads(line) for line in data(f"tasks/{name}").read_text(encoding="utf-8").splitlines()]
