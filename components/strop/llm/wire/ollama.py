"""Ollama's native API, the only one that takes a context size and a switch for thinking."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from strop.errors import ServiceError
from strop.llm.chat import Message, PromptTooLong, Reply, Request
from strop.llm.wire import server
from strop.llm.wire.openai import arguments, mean_logprob, tool_calls
from strop.settings.chat import ChatSettings


@dataclass(frozen=True)
class Ollama:
    settings: ChatSettings

    def fingerprint(self) -> str:
        digests = server.call(
            self.settings,
            "/api/tags",
            None,
            lambda body: {m["name"].lower(): m["digest"] for m in body["models"]},
        ).result()
        name = self.settings.model.lower()
        if digest := digests.get(name) or digests.get(f"{name}:latest"):
            return digest
        raise ServiceError(f"Ollama has no model {name}. Run `ollama pull {name}`, or set STROP_CHAT__MODEL.")

    def submit(self, request: Request) -> Future[Reply]:
        body = {
            "model": self.settings.model,
            "messages": _messages(request.messages),
            "tools": list(request.tools),
            "think": self.settings.think,
            "logprobs": request.logprobs,
            "stream": False,
            # Otherwise the front of a long prompt is dropped without a word.
            "truncate": False,
            "shift": False,
            "options": {
                "num_ctx": self.settings.context,
                "num_predict": request.max_tokens,
                "temperature": request.temperature,
                "seed": request.sample,
            },
        }
        return server.call(self.settings, "/api/chat", body, partial(self._reply, request))

    def _reply(self, request: Request, body: dict[str, Any]) -> Reply:
        # Older releases ignore `truncate`, and show a cut only in the count.
        read = body["prompt_eval_count"]
        if read >= self.settings.context:
            raise PromptTooLong(f"Ollama cut the prompt to {read:,} tokens. Raise chat.context.")
        server.refuse_if_cut(request.messages, read)
        return Reply(
            text=body["message"].get("content") or "",
            finish="length" if body.get("done_reason") == "length" else "stop",
            prompt_tokens=read,
            completion_tokens=body.get("eval_count", 0),
            tool_calls=tool_calls(body["message"]),
            logprob=mean_logprob(body.get("logprobs")),
        )


def _messages(messages: Sequence[Message]) -> list[Message]:
    """Ollama takes a call's arguments as an object, and knows a result by its tool's name."""
    names: dict[str | None, str] = {}
    converted = []
    for message in messages:
        own = {"role": message["role"], "content": message.get("content") or ""}
        if calls := message.get("tool_calls"):
            names |= {call.get("id"): call["function"]["name"] for call in calls}
            own["tool_calls"] = [
                {"function": {"name": call["function"]["name"], "arguments": arguments(call["function"])}}
                for call in calls
            ]
        if message["role"] == "tool":
            own["tool_name"] = names.get(message.get("tool_call_id"), "")
        converted.append(own)
    return converted
