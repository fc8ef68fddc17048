"""Write a preference as each data set or labelling tool has it."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.importing.logs import Json, sharegpt_turn


class Pair(NamedTuple):
    number: int
    question: str
    better: str
    worse: str

    @property
    def asked(self) -> list[Json]:
        return [{"role": "user", "content": self.question}]

    @property
    def replies(self) -> list[list[Json]]:
        return [[{"role": "assistant", "content": text}] for text in (self.better, self.worse)]


def _label_studio(pair: Pair) -> Json:
    result = {"from_name": "pick", "type": "pairwise", "value": {"selected": "right"}}
    data = {"prompt": pair.question, "answer1": pair.worse, "answer2": pair.better}
    return {"id": pair.number, "data": data, "annotations": [{"completed_by": 7, "result": [result]}]}


def _argilla(pair: Pair) -> Json:
    fields = {"prompt": pair.question, "response_a": pair.better, "response_b": pair.worse}
    return {"id": pair.number, "fields": fields, "responses": {"better": [{"value": "a", "user_id": "ann"}]}}


def _ultrafeedback(pair: Pair) -> Json:
    scored = ((pair.worse, 3.0), (pair.better, 8.5))
    completions = [
        {"principle": "honesty", "response": text, "overall_score": score} for text, score in scored
    ]
    return {"instruction": pair.question, "completions": completions}


PREFERENCES: dict[str, Callable[[Pair], Json]] = {
    "table": lambda p: {"prompt": p.question, "output_a": p.worse, "output_b": p.better, "preferred": "b"},
    "TRL": lambda p: {"chosen": p.asked + p.replies[0], "rejected": p.asked + p.replies[1]},
    "Alpaca": lambda p: {"instruction": p.question, "input": "", "chosen": p.better, "rejected": p.worse},
    "ShareGPT": lambda p: {
        "conversations": [sharegpt_turn(p.asked[0])],
        "chosen": sharegpt_turn(p.replies[0][0]),
        "rejected": sharegpt_turn(p.replies[1][0]),
    },
    "OpenAI preferences": lambda p: {
        "input": {"messages": p.asked},
        "preferred_output": p.replies[0],
        "non_preferred_output": p.replies[1],
    },
    "Arena": lambda p: {
        "conversation_a": p.asked + p.replies[1],
        "conversation_b": p.asked + p.replies[0],
        "winner": "model_b",
        "judge": "arena_user_1",
    },
    "UltraFeedback": _ultrafeedback,
    "Label Studio": _label_studio,
    "Argilla": _argilla,
}
