"""A scripted LLM for the shop. The same request and seed always get the same reply."""

import json
import random
import re
from typing import Any

from benchmarks.traffic.shop import ASIDES, PRODUCTS, TOPICS, Fact

ASKED = {text: fact for p in PRODUCTS for t in TOPICS for fact in [Fact(p, t)] for text in fact.questions()}
OPENINGS = ("", "Thanks for asking. ", "Good question. ", "Happy to help. ", "Let me check that for you. ")
CLOSINGS = ("", " Is there anything else?", " I hope that helps.", " Enjoy your next trip.")


def assistant(body: dict[str, Any], error_rate: float = 0.3) -> dict[str, Any]:
    """The assistant's message for a chat request. It errs by a wrong figure, a dodge, or rambling past the point."""
    messages = body["messages"]
    last = messages[-1].get("content") or ""
    chance = random.Random(json.dumps([messages, body.get("options", body).get("seed")]))
    if messages[-1]["role"] == "tool":
        text = f"Your order is {json.loads(last)['status']}."
    elif body.get("tools") and (order := re.search(r"order (\d+)", last)):
        function = {"name": "find_order", "arguments": json.dumps({"number": order[1]})}
        call = {"id": f"call_{order[1]}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    elif fact := ASKED.get(last):
        text = chance.choice(OPENINGS) + _answer(fact, chance, error_rate) + chance.choice(CLOSINGS)
    else:
        text = "Hello! How can I help?" if len(last.split()) < 3 else chance.choice(ASIDES)
    if body.get("response_format"):
        text = json.dumps({"answer": text, "needs_staff": False})
    return {"role": "assistant", "content": text}


def _answer(fact: Fact, chance: random.Random, error_rate: float) -> str:
    if chance.random() >= error_rate:
        return " ".join([fact.stated(), *chance.sample(ASIDES, chance.randint(0, 2))])
    number, unit = fact.figure.split()
    wrong = fact.stated(f"{int(number) + chance.randint(3, 40)} {unit}")
    dodge = "I am afraid I cannot say. Please look on our website."
    return chance.choice([wrong, wrong, dodge, " ".join(chance.sample(ASIDES, 4))])
