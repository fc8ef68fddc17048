"""Which of a table's columns is which of strop's, by the names that data sets give them."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from strop.conversations.formats.cells import THUMBS, code, decoded
from strop.conversations.formats.layout import COLUMNS, quoted

# Each of ours with the other names that it is found under, the likelier first.
OTHER_NAMES = {
    "system": ("system_prompt", "system_message", "system_instruction"),
    "tools": ("functions",),
    "output": (
        *("response", "completion", "generation", "reply", "model_output", "model_response"),
        *("assistant_response", "bot_response", "assistant", "answer"),
    ),
    "preferred": ("winner", "preference"),
    "chosen": ("preferred_output", "chosen_response", "response_chosen", "chosen_answer", "accepted"),
    "rejected": ("non_preferred_output", "rejected_response", "response_rejected", "rejected_answer"),
    "candidates": ("completions", "generations", "responses", "answers", "outputs"),
    "score": ("rating",),
    "thumb": ("thumbs", "label", "kto_tag", "feedback"),
    "comment": ("comments",),
    "elo": ("elo_rating",),
    "group": ("conversation_id", "session_id", "chat_id", "thread_id"),
    "user": ("user_id", "end_user"),
    "time": ("timestamp", "created_at", "tstamp"),
}
CONVERSATIONS = ("messages", "conversations", "conversation", "dialogue", "dialog", "chat", "chat_messages")
HISTORIES = ("history", "chat_history", "conversation_history")
CONTEXTS = (
    *(
        "context",
        "contexts",
        "retrieved_contexts",
        "retrieved_context",
        "retrieval_context",
        "retrieved_documents",
    ),
    *("passage", "passages", "document", "documents", "article", "source_text", "background", "knowledge"),
)
QUESTIONS = ("prompt", "question", "query", "user_input", "user_message", "user_prompt")
# In the order in which they are joined.
PROMPT_PARTS = ("instruction", "instructions", *CONTEXTS, *QUESTIONS, "input")
ANSWER = "output|response|answer|completion|conversation|generation|candidate|summary|reply|text"
SIDE = re.compile(rf"((?:model_)?(?:{ANSWER})_?)(a|0|1)()|(model_?)(a|0|1)(_(?:{ANSWER}))")
KNOWN = frozenset(
    {*COLUMNS, *CONVERSATIONS, *HISTORIES, *PROMPT_PARTS}
    | {name for names in OTHER_NAMES.values() for name in names}
    | {f"{stem}{side}" for stem in ("response_", "answer_", "completion_") for side in "ab12"}
)
NAMES_A_CHAT = re.compile(r"(?<!tool_call_)(?<!message_)(?<!msg_)id$|conv|chat|dialog|thread|session|ticket")
NO_LABEL = re.compile(
    r"(^|_)(id|idx|index|row|no|number|turns?|time\w*|\w*stamp|date|at|year|tokens?|length|len|count|cost"
    r"|seconds|ms|latency|duration|temperature|seed|version|unnamed:_\d+)(_|$)|^$"
)


@lru_cache(maxsize=256)
def found_in(names: tuple[str, ...]) -> dict[str, str]:
    """The column of a row with these names that each of ours is in."""
    found = {}
    for ours in COLUMNS:
        if theirs := next((n for n in (ours, *OTHER_NAMES.get(ours, ())) if n in names), None):
            found[ours] = theirs
    # `user` is as often what the user said, and `prompt` may be in several parts.
    found = {ours: theirs for ours, theirs in found.items() if theirs not in ("user", "prompt")}
    for a, b, left, right in _sides(names):
        found = {"output_a": a, "output_b": b} | found
        for kind in ("score", "rating"):
            for one, two in (
                *((f"{kind}{gap}{left}", f"{kind}{gap}{right}") for gap in ("_", "")),
                (f"{a}_{kind}", f"{b}_{kind}"),
            ):
                if one in names and two in names:
                    found = {"score_a": one, "score_b": two} | found
        if other := next((n for n in ("label", "choice", "vote", "better", "chosen") if n in names), None):
            found = {"preferred": other} | found
        break
    return found


def _sides(names: Collection[str]) -> list[tuple[str, str, str, str]]:
    """Such as `response_1` and `response_2`, where there is no third."""
    found = []
    for match in filter(None, map(SIDE.fullmatch, names)):
        before, side, after = match.groups()[:3] if match[1] else match.groups()[3:]
        earlier, later, third = (f"{before}{chr(ord(side) + step)}{after}" for step in (-1, 1, 2))
        if later in names and earlier not in names and third not in names:
            found.append((match[0], later, side, chr(ord(side) + 1)))
    return sorted(found, key=lambda pair: not pair[0].startswith("output"))


def label_like(fields: Mapping[str, Any]) -> dict[str, str]:
    """The paths of the fields that could be a `score` or a `thumb`, with which."""
    found = {}
    for path, value in _leaves(fields, 2).items():
        if not NO_LABEL.search(path.rpartition(".")[2].strip('"').lower()):
            if isinstance(value, bool) or (isinstance(value, str) and _is_thumb(value)):
                found[path] = "thumb"
            elif isinstance(value, int | float | str) and re.fullmatch(r"-?\d{1,3}([.,]\d+)?", str(value)):
                found[path] = "score"
    return found


def described(fields: Mapping[str, Any]) -> str:
    return ", ".join(_leaves(fields, 2))[:400]


def guesses(fields: Mapping[str, Any], wanted: Collection[str]) -> list[str]:
    """Options to try: the longest texts, in the row's order, for the columns that are wanted."""
    texts = {
        path: len(str(value))
        for path, value in _leaves(fields, 3).items()
        if isinstance(value, str | list) and path not in (*KNOWN, *label_like(fields))
    }
    longest = sorted(texts, key=texts.__getitem__, reverse=True)[: len(wanted)]
    paths = [path for path in texts if path in longest] + ["FIELD"] * len(wanted)
    return [
        word for ours, path in zip(wanted, paths, strict=False) for word in ("--column", f"{ours}={path}")
    ]


def _is_thumb(value: str) -> bool:
    return not value[-1:].isdigit() and code(value, {}) in THUMBS


def _leaves(fields: Mapping[str, Any], depth: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, cell in fields.items():
        if isinstance(value := decoded(cell), dict) and value and depth > 1:
            found |= {f"{quoted(name)}.{path}": leaf for path, leaf in _leaves(value, depth - 1).items()}
        elif name:
            found[quoted(name)] = value
    return found
