"""The few-shot text quotes stored prompts. One that is deleted leaves it, and all that was served under it."""

import json
import re
from collections.abc import Iterator

from strop.conversations import Erased, unquote_served
from strop.llm import redact
from strop.release import reword
from strop.store import Connection, Store

NAME = "examples"
# How `llm/examples.jinja` sets out an example.
TASK, ANSWER = "\n\nTask: ", "\nAnswer: "
NEXT = re.compile(f"{TASK}(?=(?:(?!{TASK}).)*{ANSWER})|\\s*\\Z", re.S)


def unquote_examples(store: Store, connection: Connection, erased: Erased) -> int:
    """Returns how many versions it changed."""
    cut: set[str] = set()

    def without(text: str) -> str:
        for prompt in erased.prompts if text else ():
            for example in _examples_of(prompt, text):
                cut.add(example)
                text = text.replace(example, "")
        return text

    changed = reword(store, connection, NAME, without) if erased.prompts else 0
    if cut:
        unquote_served(connection, NAME, sorted(cut, key=len, reverse=True))
    for example in cut:
        connection.execute(
            "update candidates set sent = replace(sent::text, %(json)s, '')::jsonb "
            "where strpos(sent::text, %(json)s) > 0",
            {"json": json.dumps(example, ensure_ascii=False)[1:-1]},
        )
    return changed


def _examples_of(prompt: str, text: str) -> Iterator[str]:
    for spelling in {prompt, redact(prompt)} if len(prompt) < 2 * len(text) else ():
        opening = f"{TASK}{spelling}{ANSWER}"
        if (start := text.find(opening)) >= 0 and (end := NEXT.search(text, start + len(opening))):
            yield text[start : end.start()]
