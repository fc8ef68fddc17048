"""Write conversations as each maker's export has them. The tests read them back, and the benchmark times that."""

import html
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
START = 1_772_000_000


@dataclass(frozen=True)
class Chat:
    id: str
    messages: list[Json]
    """In OpenAI's form: a system message first, and one call in a reply that has any."""
    thumbs: dict[int, bool] = field(default_factory=dict)
    """By the position of the reply."""

    def requests(self) -> Iterator[tuple[int, list[Json], Json]]:
        for i, message in enumerate(self.messages):
            if message["role"] == "assistant":
                yield i, self.messages[:i], message


def write(path: Path, rows: Iterable[Json]) -> Path:
    """As JSON Lines, or as one list in a `.json` file."""
    with path.open("w", encoding="utf-8") as file:
        listed = path.suffix == ".json"
        file.write("[" * listed)
        for i, row in enumerate(rows):
            file.write("," * (listed and i > 0) + json.dumps(row) + "\n")
        file.write("]" * listed)
    return path


def _call(message: Json) -> tuple[str, str, Json] | None:
    for call in message.get("tool_calls") or ():
        return call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])
    return None


def messages(chat: Chat) -> Iterator[Json]:
    rated = [m | ({"thumb": chat.thumbs[i]} if i in chat.thumbs else {}) for i, m in enumerate(chat.messages)]
    yield {"conversation_id": chat.id, "messages": rated}


def message_rows(chat: Chat) -> Iterator[Json]:
    for i, message in enumerate(chat.messages):
        yield {"conversation_id": chat.id, "thumb": chat.thumbs.get(i)} | message


def sharegpt_turn(message: Json) -> Json:
    if call := _call(message):
        return {"from": "function_call", "value": json.dumps({"name": call[1], "arguments": call[2]})}
    speakers = {"system": "system", "user": "human", "assistant": "gpt", "tool": "observation"}
    return {"from": speakers[message["role"]], "value": message["content"]}


def sharegpt(chat: Chat) -> Iterator[Json]:
    system, *rest = chat.messages
    yield {"id": chat.id, "system": system["content"], "conversations": list(map(sharegpt_turn, rest))}


def hermes(chat: Chat) -> Iterator[Json]:
    system, *rest = chat.messages
    meta = {"role": "session_meta", "content": None}
    yield {"session_id": chat.id, "system_prompt": system["content"], "messages": [*rest, meta]}


def _webui(chat: Chat) -> Json:
    nodes: Json = {}
    parent, steps = None, ""
    for i, message in list(enumerate(chat.messages))[1:]:
        if message["role"] == "tool":
            identifier, name, arguments = _call(chat.messages[i - 1]) or ("", "", {})
            given = (html.escape(json.dumps(text)) for text in (json.dumps(arguments), message["content"]))
            attributes = 'id="{}" name="{}" arguments="{}" result="{}"'.format(identifier, name, *given)
            steps += (
                f'<details type="tool_calls" done="true" {attributes}>\n<summary>Tool</summary>\n</details>\n'
            )
        elif not _call(message):
            node = {"id": f"m{i}", "parentId": parent, "role": message["role"], "timestamp": START + i}
            rating = {"annotation": {"rating": 1 if chat.thumbs[i] else -1}} if i in chat.thumbs else {}
            parent = f"m{i}"
            nodes[parent], steps = node | rating | {"content": steps + message["content"]}, ""
    inner = {
        "params": {"system": chat.messages[0]["content"]},
        "history": {"currentId": parent, "messages": nodes},
    }
    return {"id": chat.id, "user_id": f"user of {chat.id}", "title": "A chat", "chat": inner}


def open_webui(chat: Chat) -> Iterator[Json]:
    yield _webui(chat)


def open_webui_feedback(chat: Chat) -> Iterator[Json]:
    for i, up in chat.thumbs.items():
        about = {"meta": {"message_id": f"m{i}", "chat_id": chat.id}, "snapshot": {"chat": _webui(chat)}}
        yield {"user_id": f"user of {chat.id}", "type": "rating", "data": {"rating": 1 if up else -1}} | about


def litellm(chat: Chat) -> Iterator[Json]:
    for i, asked, reply in chat.requests():
        response = {"object": "chat.completion", "choices": [{"finish_reason": "stop", "message": reply}]}
        about = {"id": f"{chat.id}-{i}", "call_type": "acompletion", "model": "m", "startTime": START + i}
        yield about | {"end_user": f"user of {chat.id}", "messages": asked, "response": response}


def langfuse(chat: Chat) -> Iterator[Json]:
    for i, asked, reply in chat.requests():
        trace = f"{chat.id}-{i}"
        about = {"trace_id": trace, "project_id": "p", "session_id": chat.id, "start_time": START + i}
        said = {"input": json.dumps(asked), "output": json.dumps(reply)}
        yield about | said | {"id": f"of-{trace}", "type": "GENERATION"}
        if i in chat.thumbs:
            score = {"name": "user-feedback", "value": int(chat.thumbs[i]), "source": "API"}
            yield {"id": f"on-{trace}", "trace_id": trace} | score


def telemetry(chat: Chat) -> Iterator[Json]:
    def parts(message: Json) -> Json:
        part = {"type": "text", "content": message["content"]}
        if call := _call(message):
            part = {"type": "tool_call", "id": call[0], "name": call[1], "arguments": call[2]}
        elif message["role"] == "tool":
            part = {
                "type": "tool_call_response",
                "id": message["tool_call_id"],
                "response": message["content"],
            }
        return {"role": message["role"], "parts": [part]}

    for i, (system, *asked), reply in chat.requests():
        values = {
            "gen_ai.conversation.id": chat.id,
            "gen_ai.system_instructions": json.dumps(parts(system)["parts"]),
            "gen_ai.input.messages": json.dumps(list(map(parts, asked))),
            "gen_ai.output.messages": json.dumps([parts(reply)]),
        }
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
        span = {"traceId": chat.id, "spanId": f"{chat.id}-{i}", "attributes": attributes}
        yield {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def chatgpt(chat: Chat) -> Iterator[Json]:
    nodes: Json = {"-1": {"parent": None, "message": None}}
    for i, message in enumerate(chat.messages):
        node: Json = {"content": {"content_type": "text", "parts": [message["content"]]}, "recipient": "all"}
        if call := _call(message):
            node = {"content": {"content_type": "code", "text": json.dumps(call[2])}, "recipient": call[1]}
        nodes[str(i)] = {"parent": str(i - 1), "message": node | {"author": {"role": message["role"]}}}
    yield {"conversation_id": chat.id, "current_node": str(len(chat.messages) - 1), "mapping": nodes}


def claude_code(chat: Chat) -> Iterator[Json]:
    for i, message in enumerate(chat.messages):
        block = {"type": "text", "text": message["content"]}
        if call := _call(message):
            block = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
        elif message["role"] == "tool":
            block = {
                "type": "tool_result",
                "tool_use_id": message["tool_call_id"],
                "content": message["content"],
            }
        role = "assistant" if message["role"] == "assistant" else "user"
        about = {
            "type": role,
            "sessionId": chat.id,
            "uuid": f"{chat.id}-{i}",
            "isMeta": message["role"] == "system",
        }
        yield about | {"message": {"role": role, "content": [block]}}


def codex(chat: Chat) -> Iterator[Json]:
    system, *rest = chat.messages
    yield {
        "type": "session_meta",
        "payload": {"id": chat.id, "base_instructions": {"text": system["content"]}},
    }
    for message in rest:
        kind = "output_text" if message["role"] == "assistant" else "input_text"
        item = {
            "type": "message",
            "role": message["role"],
            "content": [{"type": kind, "text": message["content"]}],
        }
        if call := _call(message):
            item = {
                "type": "function_call",
                "call_id": call[0],
                "name": call[1],
                "arguments": json.dumps(call[2]),
            }
        elif message["role"] == "tool":
            item = {
                "type": "function_call_output",
                "call_id": message["tool_call_id"],
                "output": message["content"],
            }
        yield {"type": "response_item", "payload": item}


@dataclass(frozen=True)
class Family:
    rows: Callable[[Chat], Iterator[Json]]
    suffix: str = ".jsonl"
    thumbs: bool = False
    """Whether the format has a place for them."""
    alone: bool = False
    """Whether each conversation has a file to itself."""

    def write(self, folder: Path, chats: Iterable[Chat]) -> Path:
        if not self.alone:
            return write(
                folder / f"{self.rows.__name__}{self.suffix}", (r for c in chats for r in self.rows(c))
            )
        (own := folder / self.rows.__name__).mkdir()
        for i, chat in enumerate(chats):
            write(own / f"{i:08}{self.suffix}", self.rows(chat))
        return own


LOGS = {
    "messages": Family(messages, thumbs=True),
    "one message a row": Family(message_rows, thumbs=True),
    "ShareGPT": Family(sharegpt, ".json"),
    "Open WebUI chats": Family(open_webui, ".json", thumbs=True),
    "Open WebUI feedback": Family(open_webui_feedback, ".json", thumbs=True),
    "Langfuse": Family(langfuse, thumbs=True),
    "LiteLLM": Family(litellm),
    "OpenTelemetry": Family(telemetry),
    "ChatGPT": Family(chatgpt, ".json"),
    "Claude Code": Family(claude_code, alone=True),
    "Codex": Family(codex, alone=True),
    "Hermes": Family(hermes),
}
