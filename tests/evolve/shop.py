"""The shop's traffic in a store, and a scripted assistant whose instructions decide how often it errs."""

from pathlib import Path

from benchmarks.traffic import INSTRUCTIONS, assistant, conversations, play, scorer
from strop.conversations import Conversation, Response, save_conversations
from tests.scripted_llm import Say

BY = f"{scorer.__file__}:grade"
CURE, HARM = "Quote the exact figure.", "Guess if you are unsure."


def reply(body):
    system = body["messages"][0]["content"]
    careful = CURE in system or body["model"] == "large"
    return assistant(body, 0 if careful else 0.95 if HARM in system else 0.5)


def script(call):
    message = reply(call.body)
    calls = [(each["function"]["name"], {"number": "1"}) for each in message.get("tool_calls") or ()]
    return Say(message["content"] or "", calls)


def log_traffic(store, count=100, seed=0):
    logs = [
        Conversation(
            (*request["messages"], exchange.message),
            (
                Response(
                    len(request["messages"]),
                    f"{conversation.id}-{turn}",
                    model="scripted",
                    options=conversation.options,
                ),
            ),
            name=conversation.id,
        )
        for conversation in conversations(1, count, seed=seed)
        for turn, exchange in enumerate(play(conversation, reply, passages=2))
        for request in [exchange.request]
    ]
    save_conversations(store, logs, source="served")


def prompt_file(addition, name="new.txt"):
    Path(name).write_text(f"{INSTRUCTIONS} {addition}\n")
    return name
