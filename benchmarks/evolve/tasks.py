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
    demand: str = "Only a short, direct answer is read."
    """What the feedback on a wrong answer says about the check."""

    def split(self, name: str, size: int) -> list[Case]:
        own = {
            case.prompt: case for case in self.cases if split_of(prompt_key(case.prompt), (0.4, 0.25)) == name
        }
        return sorted(own.values(), key=lambda case: key(case.id))[:size]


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
    return Task("arithmetic", "Solve the problem.", 16, cases)


def reading() -> Task:
    """Read the one number out of a GSM8K problem's opening sentence, where that is short."""
    cases = []
    for number, row in enumerate(_rows("gsm8k/test.jsonl")):
        sentence = row["question"].split(". ")[0]
        counted = re.findall(r"(?<= )(\d+) ([a-z]+s)\b", sentence)
        if len(sentence.split()) <= 12 and len(counted) == len(re.findall(r"\d+", sentence)) == 1:
            ((count, things),) = counted
            validator = Validator(type="exact_answer", expected=(count,))
            cases.append(Case(id=str(number), prompt=f"{sentence}. How many {things}?", validator=validator))
    return Task("reading", "Answer the question.", 6, cases, "Only a bare number is read.")


TASKS = {"arithmetic": arithmetic, "reading": reading}


def _rows(name: str) -> list[dict]:
    return [json.loads(line) for line in data(f"tasks/{name}").read_text(encoding="utf-8").splitlines()]
