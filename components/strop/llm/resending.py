"""A caller's request, made ready to send again with only the named things changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from strop.llm.chat import ChatApi, Request
from strop.llm.messages import content_text
from strop.llm.wire.completion import Json

# These say who answers and how the reply travels, and change nothing in the answer.
NOT_OPTIONS = ("messages", "model", "stream", "stream_options")
OLLAMA_FIELDS = ("tools", "format", "think", "keep_alive", "logprobs", "top_logprobs", "truncate", "shift")


def resent(
    messages: Sequence[Mapping[str, Any]],
    options: Mapping[str, Any] | None = None,
    protocol: ChatApi = "openai",
    *,
    changes: Mapping[str, Any] | None = None,
    sample: int = 0,
    about: str | None = None,
) -> Request:
    """`options` is the rest of the caller's body. The model is that of the `ChatModel` that completes it.

    `changes` replaces options by name, and None removes one. Each `sample` is drawn and replayed alone.
    """
    body = {name: value for name, value in (options or {}).items() if name not in NOT_OPTIONS}
    body = another_sample(changed(body, protocol, changes or {}), protocol, sample)
    sampling = sampling_options(body, protocol)
    limit = sampling.get("max_completion_tokens") or sampling.get("max_tokens") or sampling.get("num_predict")
    return Request(
        list(messages),
        max_tokens=max(limit or 0, 0) or None,
        temperature=sampling.get("temperature"),
        sample=sample,
        tools=body.get("tools") or (),
        about=about or (content_text(messages[-1].get("content")) if messages else None),
        options=body,
        protocol=protocol,
    )


def sampling_options(body: Mapping[str, Any], protocol: str) -> Mapping[str, Any]:
    return (body.get("options") or {}) if protocol == "ollama" else body


def changed(body: Json, protocol: str, changes: Mapping[str, Any]) -> Json:
    """Each option goes where the protocol keeps it."""
    body = dict(body)
    for name, value in changes.items():
        place = body
        if protocol == "ollama" and name not in OLLAMA_FIELDS:
            name = {"max_tokens": "num_predict"}.get(name, name)
            place = body["options"] = dict(body.get("options") or {})
        elif name == "max_tokens" and "max_completion_tokens" in body:
            name = "max_completion_tokens"
        place[name] = value
        if value is None:
            del place[name]
    return body


def another_sample(body: Json, protocol: str, sample: int, start: int | None = 0) -> Json:
    """Sample 0 is the request itself. Any other has a seed of its own, counted from the caller's or from `start`."""
    seed = sampling_options(body, protocol).get("seed")
    start = seed if isinstance(seed, int) and seed >= 0 else start
    return (
        changed(body, protocol, {"seed": (start + sample) % 2**31}) if sample and start is not None else body
    )
