"""Any server that speaks OpenAI's chat completions: vLLM, llama.cpp, LM Studio and others."""

import json
import math
import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from strop.llm.chat import Reply, Request, ToolCall
from strop.llm.wire import server
from strop.settings.chat import ChatSettings


@dataclass(frozen=True)
class OpenAI:
    settings: ChatSettings

    def fingerprint(self) -> str:
        try:
            models = server.call(self.settings, "/models", None, lambda body: list(body["data"])).result()
        except server.Refused:  # The listing is optional.
            models = []
        name = self.settings.model
        entry = next((m for m in models if m.get("id") in (name, f"{name}:latest")), None)
        # A server with one model, such as llama.cpp's, answers to any name.
        entry = dict(entry or (models[0] if len(models) == 1 else {}))
        # vLLM and llama.cpp fill these with random ids and the time of the request.
        entry.pop("permission", None)
        if abs((entry.get("created") or 0) - time.time()) < 5:
            del entry["created"]
        return json.dumps([self.settings.address, entry], sort_keys=True)

    def submit(self, request: Request) -> Future[Reply]:
        body: dict[str, Any] = {
            "model": self.settings.model,
            "messages": list(request.messages),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.sample,
        }
        wanted = {"tools": list(request.tools), "logprobs": request.logprobs}
        body |= {name: value for name, value in wanted.items() if value}
        return server.call(self.settings, "/chat/completions", body, partial(_reply, request))


def tool_calls(message: dict[str, Any]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(call.get("id") or f"call_{i}", call["function"]["name"], arguments(call["function"]))
        for i, call in enumerate(message.get("tool_calls") or ())
    )


def arguments(function: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments. Broken JSON is the model's mistake, so it is passed on as `unparsed`."""
    given = function.get("arguments") or {}
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"unparsed": given}


def mean_logprob(tokens: list[dict[str, Any]] | None) -> float | None:
    return fmean(token["logprob"] for token in tokens) if tokens else None


def _reply(request: Request, body: dict[str, Any]) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    text = choice["message"].get("content") or ""
    if usage.get("prompt_tokens"):
        server.refuse_if_cut(request.messages, usage["prompt_tokens"])
    sent = "".join(str(message.get("content") or "") for message in request.messages)
    return Reply(
        text=text,
        finish="length" if choice.get("finish_reason") == "length" else "stop",
        # A server that counts no tokens is taken to use one for every four characters.
        prompt_tokens=usage.get("prompt_tokens") or math.ceil(len(sent) / 4),
        completion_tokens=usage.get("completion_tokens") or math.ceil(len(text) / 4),
        tool_calls=tool_calls(choice["message"]),
        logprob=mean_logprob((choice.get("logprobs") or {}).get("content")),
    )
