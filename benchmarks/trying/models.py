"""`strop try` with real small models, on sums that a function can check."""

import json
import random
from collections.abc import Iterator

from benchmarks.trying import sums_scorer
from benchmarks.workspace import CACHE, cached_store
from strop.evolve.trying.attempt import Plan, try_changes
from strop.evolve.trying.results import Result
from strop.evolve.trying.versions import candidates

SMALL, LARGER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
HELPFUL = "You are a calculator. Give the result at once."
HARMFUL = "You are the assistant of a camping shop. Apologise, and ask the customer to ring the shop."
REQUESTS = 120


def measure() -> Iterator[tuple[str, Result]]:
    tries = {
        "360M in place of 135M": (SMALL, HELPFUL, candidates(models=[LARGER])),
        "135M in place of 360M": (LARGER, HELPFUL, candidates(models=[SMALL])),
        "a harmful prompt in place of a helpful one": (LARGER, HELPFUL, candidates(systems=[HARMFUL])),
        "a helpful prompt in place of a harmful one": (LARGER, HARMFUL, candidates(systems=[HELPFUL])),
    }
    with cached_store("trying") as store:
        chance, requests = random.Random(0), CACHE / "sums.jsonl"
        sums = [f"What is {chance.randint(11, 99)} + {chance.randint(11, 99)}?" for _ in range(REQUESTS)]
        rows = [
            {"messages": [{"role": "user", "content": each}], "temperature": 0, "max_tokens": 16}
            for each in sums
        ]
        requests.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        for number, (name, (model, prompt, versions)) in enumerate(tries.items()):
            chat = {"backend": "local", "url": None, "model": model, "concurrency": 20}
            # Each is a goal's first try, so that none has to share its error with another.
            own = store.changed(
                goal=f"try-{number}", chat=chat, scorer={"by": f"{sums_scorer.__file__}:grade"}
            )
            yield name, try_changes(own, Plan(versions, prompt, requests)).results[0]
