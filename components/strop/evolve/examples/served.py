"""Examples from logged traffic: complaints to learn from, and ordinary requests to show that nothing broke."""

from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from strop.behaviour import Case, parse_case
from strop.conversations import Logged, Split, logged
from strop.errors import InputError
from strop.evolve.examples.dataset import Dataset
from strop.evolve.instructions import RECENT, Instructions, in_use, served
from strop.evolve.submission import Start, starting_point
from strop.evolve.targets.served import ServedPrompt
from strop.evolve.targets.target import Target
from strop.llm import last_said
from strop.mining import Complaint, complaints
from strop.release import MIN_GROUPS, assets
from strop.store import Store

PER_QUESTION = 2
ORDINARY = 60
"""The most ordinary requests to train on, and to validate on. As many complaints may join them."""


def served_start(store: Store, section: str | None = None) -> Start:
    """The prompt that the endpoint serves or, until there is one, the instructions that the logged requests share."""
    found = in_use(store, [each.sent for each in logged(store, limit=RECENT)])
    if not (found and found.text):
        raise InputError("No logged request has a system prompt to evolve. Name a file: `strop evolve FILE`.")
    champion = assets.champion(store, found.asset)
    # One that came from a file goes on from that file, so that approving keeps the two the same.
    if champion and (file := champion.details.get("path")) and Path(file).is_file():
        start = starting_point(store, Path(file), section)
        if start.name == found.asset and start.target.text(start.target.parts) == found.text:
            return start
    return Start(found.asset, ServedPrompt(Path(found.asset), found.text, section), found.champion)


def from_traffic(store: Store, target: Target) -> tuple[Dataset, dict[str, int]] | None:
    """None unless enough logged requests are under this prompt.

    The test split is a plain draw, so its lead is that of the traffic as it comes.
    """
    text, month = target.text(target.parts), complaints.month(store)
    instructions = replace(served(store, target.name) or Instructions(target.name, text), text=text)

    def draw(split: Split, size: int) -> list[Logged]:
        for since in (month, None):
            found = logged(store, split=split, since=since, limit=size, sample=True, per_group=PER_QUESTION)
            if len(found) == size:
                break
        return [each for each in found if _usable(each, instructions)]

    test = draw("test", store.settings.evolve.test_limit)
    learning: dict[Split, list[Logged]] = {split: draw(split, ORDINARY) for split in ("train", "validation")}
    if len({each.group for each in test}) < MIN_GROUPS or not all(learning.values()):
        return None
    heard = {
        each.response.id: each for each in complaints.find(store) if _usable(each.response, instructions)
    }
    cases = []
    for split, ordinary in learning.items():
        own = [each.response for each in heard.values() if each.response.split == split][:ORDINARY]
        mixed = {each.id: each for each in chain(*zip_longest(own, ordinary)) if each}
        cases.append([_case(each, instructions, heard.get(each.id)) for each in mixed.values()])
    train, validation = cases
    taught = sum(bool(case.failure_example) for case in train + validation)
    origins = {"complaints": taught, "logged": len(train) + len(validation) + len(test) - taught}
    return Dataset(train, validation, [_case(each, instructions) for each in test], 0), origins


def _usable(response: Logged, instructions: Instructions) -> bool:
    said = last_said(response.messages)
    waits = bool(said.strip()) and "\0" not in said and response.messages[-1]["role"] in ("user", "tool")
    return waits and response.replayable and instructions.held_by(response.sent)


def _case(response: Logged, instructions: Instructions, complaint: Complaint | None = None) -> Case:
    fields = {
        "id": response.id,
        "messages": instructions.put(response.sent, instructions.text),
        "tools": response.options.get("tools"),
        "options": {name: value for name, value in response.options.items() if name != "tools"},
        "protocol": response.protocol,
        "failure_example": complaint and complaint.feedback,
        "group": str(response.group),
        "conversation": response.conversation,
    }
    return parse_case(fields, f"Response {response.id}")
