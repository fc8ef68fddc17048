"""Small conversations in OpenAI's format."""

import json


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def call(name, result, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


def write_chats(path, chats):
    rows = [{"id": name, "messages": messages} for name, messages in chats.items()]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


FINE = [user("What is in notes?"), *call("read_file", "milk", path="notes"), agent("It says milk.")]
BROKEN = [user("Show my plan."), *call("read_file", "Error: no such file: plan", path="plan"), agent("Done.")]
