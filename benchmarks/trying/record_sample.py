"""Write the demo's requests again: the shop's questions, each with notes short enough for a small model on a CPU."""

import json
import random

from benchmarks.traffic.shop import PRODUCTS, TOPICS, Fact
from strop_flows.cli.demo import OLD_PROMPT, REQUESTS


def main() -> None:
    chance, rows = random.Random(1), []
    for product in chance.sample(PRODUCTS, 60):
        facts = [Fact(product, topic) for topic in chance.sample(list(TOPICS), 2)]
        messages = [
            {"role": "system", "content": f"{OLD_PROMPT}\n\nNotes: {' '.join(f.stated() for f in facts)}"},
            {"role": "user", "content": chance.choice(chance.choice(facts).questions())},
        ]
        rows.append(json.dumps({"messages": messages, "temperature": 0, "max_tokens": 24}) + "\n")
    REQUESTS.write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
