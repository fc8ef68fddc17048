"""Write the bundled sample: `python -m benchmarks.sharpen.record_sample`."""

import json
from itertools import islice

from benchmarks.sharpen.recording import recorded_store
from benchmarks.sharpen.tasks import tasks
from benchmarks.workspace import ROOT
from strop.conversations.records import Prompt
from strop.llm.chat import Request
from strop.llm.client import chat_model, complete_all

SAMPLE = ROOT / "flows" / "strop_flows" / "sample" / "tasks.jsonl"
PROMPTS = 520
ANSWERS = 8


def main() -> None:
    chosen = list(islice(tasks(), PROMPTS))
    requests = [Request(Prompt(text).chat(), sample=i) for _, text, _ in chosen for i in range(ANSWERS)]
    with recorded_store("sample") as store:
        replies = iter(complete_all(chat_model(store.settings.chat, replay=store), requests))
    with SAMPLE.open("w", encoding="utf-8") as file:
        for _, text, check in chosen:
            scores = {r.text: r.finish == "stop" and check.passes(r.text) for r in islice(replies, ANSWERS)}
            candidates = [
                {"text": answer, "score": int(passed)} for answer, passed in scores.items() if answer
            ]
            row = {
                "prompt": text,
                "checks": [check.model_dump()],
                "origin": "checks",
                "candidates": candidates,
            }
            print(json.dumps(row, ensure_ascii=False), file=file)


if __name__ == "__main__":
    main()
