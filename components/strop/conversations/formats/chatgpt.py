"""ChatGPT's export: each conversation is a tree, and the branch that was last shown is read."""

from collections.abc import Iterator
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.cells import BadRow, first, name
from strop.conversations.formats.entry import Entry, Place
from strop.conversations.formats.messages import picture, read_messages, said
from strop.conversations.formats.source import Format, Row, branch
from strop.llm import Message, tool_call

UNSEEN = ("thoughts", "reasoning_recap", "model_editable_context")


def _conversation(row: Row, place: Place) -> Iterator[Entry]:
    nodes = cells.decoded(row["mapping"])
    current = row["current_node"] if row.get("current_node") in nodes else next(reversed(nodes), None)
    identifier = name(first(row, "conversation_id", "id"))
    messages: list[Message] = []
    entry = Entry(place, messages, name=identifier, group=identifier, at=cells.time(row.get("create_time")))
    call = None
    for key in branch(nodes, current, "parent"):
        if not (node := nodes[key].get("message")) or node["content"].get("content_type") in UNSEEN:
            continue
        role, content, meta = node["author"]["role"], node["content"], node.get("metadata") or {}
        parts = _parts(content)
        if content.get("content_type") == "user_editable_context":
            role = "system"
        if role == "assistant" and node.get("recipient", "all") not in ("all", None):
            call = key
            asked = tool_call(key, node["recipient"], _arguments("\n".join(map(cells.text, parts))))
            messages.append({"role": role, "content": "", "tool_calls": [asked]})
        elif role == "tool":
            result = "\n".join(part for part in parts if isinstance(part, str))
            # With no call before it, it is a file that the user attached.
            found: Message = {"role": role, "content": result, "tool_call_id": call}
            messages += [found] if call else [said("system", result)] if result else []
            call = None
        elif any(parts):
            messages += read_messages([{"role": role, "content": parts}])
            entry.model = name(meta.get("model_slug")) or entry.model
            if (meta.get("finish_details") or {}).get("type") == "max_tokens":
                messages[-1]["finish_reason"] = "length"
    if not messages:
        raise BadRow("it has no messages")
    yield entry


def _parts(content: Row) -> list[Any]:
    if "parts" not in content:
        return [content[n] for n in ("user_profile", "user_instructions", "text", "result") if content.get(n)]
    return [
        part if isinstance(part, str) else part["text"] if "text" in part else picture(part["asset_pointer"])
        for part in content["parts"] or ()
        if isinstance(part, str) or "text" in part or part.get("content_type") == "image_asset_pointer"
    ]


def _arguments(written: str) -> str:
    return written if isinstance(cells.decoded(written), dict) else cells.text({"code": written})


CHATGPT = Format(
    "ChatGPT",
    lambda row: isinstance(row.get("mapping"), dict),
    lambda source: source.each(_conversation),
    ("id", "conversation_id", "mapping", "current_node", "create_time"),
)
