"""A small agent that runs as a program: by strop's JSON protocol or, given `chat`, as Hermes does."""

import json
import os
import sqlite3
import subprocess
import sys
from urllib.request import urlopen

GUIDANCE = "Be brief."


def converse(prompt, guidance):
    messages = [{"role": "system", "content": GUIDANCE + guidance}, {"role": "user", "content": prompt}]
    while True:
        body = json.dumps({"messages": messages}).encode()
        reply = json.load(urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
        messages.append(reply["choices"][0]["message"])
        if "tool_calls" not in messages[-1]:
            return messages[1:]
        (call,) = messages[-1]["tool_calls"]
        code, output = subprocess.getstatusoutput(json.loads(call["function"]["arguments"])["command"])
        result = json.dumps({"output": output, "exit_code": code})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if "chat" in sys.argv:
    messages = converse(sys.argv[2].removeprefix("--query="), os.environ["HERMES_EPHEMERAL_SYSTEM_PROMPT"])
    with sqlite3.connect(os.environ["HERMES_HOME"] + "/state.db") as database:
        database.execute("create table sessions as select 's' as id")
        database.execute("create table messages (id, session_id, role, content, tool_calls, tool_call_id)")
        for number, m in enumerate(messages):
            calls = json.dumps(m["tool_calls"]) if "tool_calls" in m else None
            row = number, m["role"], m["content"], calls, m.get("tool_call_id")
            database.execute("insert into messages values (?, 's', ?, ?, ?, ?)", row)
    print("preparing terminal")
else:
    task = json.load(sys.stdin)
    _, *steps, last = converse(task["prompt"], task["guidance"])
    calls = [
        {"name": "terminal", "arguments": json.loads(asked["tool_calls"][0]["function"]["arguments"])}
        | json.loads(result["content"])
        for asked, result in zip(steps[::2], steps[1::2], strict=True)
    ]
    print(json.dumps({"answer": last["content"], "tool_calls": calls}))
